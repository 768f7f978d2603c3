//! The image, and `--sandbox docker`, on a real engine.

use crate::support::assert_holds;
use crate::support::engine::{IMAGE, engine};

#[test]
fn the_image_has_mcpgate_a_shell_and_each_runtime() {
    let Some(engine) = engine() else { return };
    assert_holds(&engine.docker(&format!("run --rm {IMAGE} --version")), &["mcpgate"]);
    let tools = "git --version && node -v && npm -v && npx -v && uv -V && python3 -m pip -V \
                 && python3 -c 'import ensurepip, venv' && test -s /etc/ssl/certs/ca-certificates.crt";
    engine.docker(&format!("run --rm --entrypoint sh {IMAGE} -c \"{tools}\""));
}
