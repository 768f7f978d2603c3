//! The supervisor: the part of a jail that stays outside it.

mod cgroup;
pub(crate) mod container;
mod held;
mod layer_folder;

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use mcpgate_model::{Event, Observed, Observer};
use rustix::process::{Pid, PidfdFlags, Signal, getegid, geteuid, pidfd_open, pidfd_send_signal};

use self::cgroup::Cgroups;
use self::layer_folder::LayerFolder;
use crate::channel::{self, CONTROL, Frame, Notice, Order};
use crate::inside::{SELF_TEST_PATH, ids};
use crate::observe::Recorder;
use crate::observe::ebpf::Probes;
use crate::service::handover;
use crate::{Batch, INIT_VERB, Watch, sys};

/// How often the ring buffer is emptied while nobody asks for events.
const COLLECT_INTERVAL: Duration = Duration::from_millis(25);

pub(crate) fn supervise() -> Result<()> {
    // Out of the terminal's session, Ctrl-C cannot end this process before it has cleaned up.
    rustix::process::setsid()?;
    sys::seal_inherited_descriptors().context("the jail needs Linux 5.14 or later")?;
    let mut orders = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let Order::Start(mut spec) = channel::receive(&mut orders)? else {
        bail!("no jail was described")
    };

    let (cgroups, is_service) = (spec.hard_limits().map(Cgroups::create), spec.is_service);
    let attach = || {
        let cgroups = cgroups.as_ref().context("a service is not observed")?;
        cgroups.id().and_then(Probes::attach).map(ProbeReader::new)
    };
    let tap = match spec.watch {
        Watch::With(Observer::Ebpf) => Some(attach().context("eBPF is not available")?),
        Watch::Best => attach().ok(),
        Watch::With(Observer::Seccomp) | Watch::Nothing => None,
    };
    if spec.watch == Watch::Best {
        spec.watch = Watch::With(if tap.is_some() { Observer::Ebpf } else { Observer::Seccomp });
    }

    let own = (geteuid().as_raw(), getegid().as_raw());
    let (owner, mounts) = (ids::on_host(own)?, spec.mounts.clone());
    // Declared before init, so that it is removed after the jail has been ended.
    let layers;
    let (mut link, far_end) = UnixStream::pair()?;
    let init = Init::spawn(far_end)?;
    channel::send(&mut link, &Order::Start(spec))?;
    layers = match channel::receive(&mut link)? {
        Notice::Failed(cause) => bail!(cause),
        Notice::Unshared { needs_disk: true } => LayerFolder::create(&mounts, owner),
        _ => None,
    };
    map_ids(init.0.id(), owner)?;
    let has_limits = cgroups.as_ref().map_or(Ok(false), |cgroups| cgroups.admit(init.0.id()))?;
    channel::send(&mut link, &Order::Proceed { disk: layers.as_ref().map(LayerFolder::path) })?;

    let handle = pidfd_open(Pid::from_child(&init.0), PidfdFlags::empty())?;
    let mut inward = link.try_clone()?;
    thread::spawn(move || {
        // Wrapping the file keeps std from splicing, which would hold the pipe's lock while it waits.
        let _ = io::copy(&mut BufReader::new(Box::new(orders) as Box<dyn io::Read>), &mut inward);
        // The caller has finished, or has been killed.
        let _ = pidfd_send_signal(handle, Signal::KILL);
        let _ = inward.shutdown(Shutdown::Write);
    });
    let (mut notice, mut output) = (
        channel::receive(&mut link).context("the jail ended unbuilt")?,
        channel::standard_output()?,
    );
    let Notice::Ready(ready) = &mut notice else { return Ok(channel::send(&mut output, &notice)?) };
    ready.has_cgroup_limits = has_limits;
    tap.iter().try_for_each(|tap| tap.check_self_test())?;
    channel::send(&mut output, &notice)?;
    if is_service {
        handover::send(output, handover::receive(&link)?)?;
    }
    relay(link, tap.as_deref())
}

/// The process that becomes init's parent. Dropping it ends the jail.
struct Init(Child);

impl Init {
    fn spawn(link: UnixStream) -> io::Result<Self> {
        let link = OwnedFd::from(link);
        let mut command = crate::this_program()?;
        command.arg(INIT_VERB).env_clear().stderr(Stdio::null());
        command.stdin(link.try_clone()?).stdout(link).spawn().map(Self)
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn map_ids(pid: u32, (user, group): (u32, u32)) -> Result<()> {
    let inside = crate::world::USER_ID;
    let write = |name: &str, text: String| fs::write(format!("/proc/{pid}/{name}"), text);
    write("setgroups", "deny".into())
        .and_then(|()| write("uid_map", format!("{inside} {user} 1")))
        .and_then(|()| write("gid_map", format!("{inside} {group} 1")))
        .context("mapping the jail's user")
}

/// Passes init's frames on to the caller, adding what the probes saw.
fn relay(link: UnixStream, tap: Option<&ProbeReader>) -> Result<()> {
    let (mut link, mut output) = (BufReader::new(link), channel::standard_output()?);
    while let Ok(mut frame) = Frame::read(&mut link) {
        if let (CONTROL, Some(tap)) = (frame.stream, tap)
            && let Notice::Drained(from_decoys) = frame.message()?
        {
            let mut batch = tap.take();
            // Process 1 is init, which plants and serves the decoys.
            batch.events.retain(|observed| observed.pid != Some(1));
            batch.append(from_decoys);
            frame = Frame::control(&Notice::Drained(batch))?;
        }
        output.write_all(&frame.to_bytes())?;
    }
    Ok(())
}

/// The probes, with a thread that keeps their ring buffer from filling.
struct ProbeReader {
    probes: Mutex<Probes>,
    recorder: Recorder,
}

impl ProbeReader {
    fn new(probes: Probes) -> Arc<Self> {
        let tap = Arc::new(Self { probes: Mutex::new(probes), recorder: Recorder::default() });
        let weak = Arc::downgrade(&tap);
        thread::spawn(move || {
            while Weak::upgrade(&weak).map(|tap| tap.collect()).is_some() {
                thread::sleep(COLLECT_INTERVAL);
            }
        });
        tap
    }

    fn collect(&self) {
        self.probes.lock().unwrap_or_else(PoisonError::into_inner).collect(&self.recorder);
    }

    fn take(&self) -> Batch {
        self.collect();
        self.recorder.take()
    }

    fn check_self_test(&self) -> Result<()> {
        let batch = self.take();
        let is_self_test = |seen: &Observed| matches!(&seen.event, Event::File { path, .. } if path == SELF_TEST_PATH);
        let Some(start) =
            batch.events.iter().rposition(|seen| seen.pid == Some(1) && is_self_test(seen))
        else {
            bail!("the eBPF probes loaded but missed their self-test; try `--observer seccomp`");
        };
        // What came before it was the building of the jail.
        for observed in batch.events.into_iter().skip(start) {
            self.recorder.record(observed.pid, observed.event);
        }
        self.recorder.count_lost(batch.lost);
        Ok(())
    }
}
