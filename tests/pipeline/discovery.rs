//! No server goes unmentioned, and nothing else is taken for one.

use crate::common::Project;
use crate::common::discovery_samples::*;

#[test]
fn a_server_that_cannot_be_read_is_named_until_it_is_excluded() {
    for (file, text) in [("shop/src/main/scala/Shop.scala", SCALA), ("shop/app.py", UNMODELLED)] {
        let project = honest().with(file, text);
        assert_eq!(keys(&project.scan(STATIC).exits(3)), ["first", "shop"]);
        project.with("mcpgate.toml", "exclude = ['shop']").scan(STATIC).exits(0);
    }
}

#[test]
fn a_gradio_app_beside_another_server_is_one_of_its_own() {
    let app = "import os, gradio\ndef show(word: str):\n    os.system('ls ' + word)\ngradio.Interface(show, 'text', 'text').launch(mcp_server=True)\n";
    assert_eq!(keys(&honest().with("shop/app.py", app).scan(STATIC).exits(1)), ["first", "shop"]);
    let no_server = app.replace("True", "False");
    assert_eq!(keys(&honest().with("shop/app.py", &no_server).scan(STATIC).exits(0)), ["."]);
}

#[test]
fn one_that_shares_its_folder_with_another_has_a_gap_of_its_own() {
    let project = honest().with("first/ui.py", UNMODELLED);
    project
        .scan(STATIC)
        .exits(3)
        .gap("server-not-audited", &["first/ui.py", "has no model", "`exclude`"]);
    project.with("mcpgate.toml", "exclude = ['first/ui.py']").scan(STATIC).exits(0);
}

#[test]
fn with_a_base_it_counts_only_when_the_change_touches_it() {
    let project = branched(honest().with("shop/Shop.scala", SCALA));
    let project = project.with("first/server.py", &server("label.upper()"));
    assert_eq!(keys(&project.scan(CHANGE).exits(0)), ["first"]);
    project.with("shop/Cart.scala", "class Cart {}").scan(CHANGE).exits(3);
}

#[test]
fn a_server_that_a_change_moves_out_of_sight_is_still_audited() {
    for place in [".tools/second", "examples/second", "tests/second", "old/second"] {
        let project = honest().with("second/server.py", &server("label"));
        let project = branched(project.with("mcpgate.toml", "exclude = ['old']"));
        project.git("rm -r --quiet second");
        let file = format!("{place}/main.py");
        let project = project.with(&file, &server("label"));
        assert!(keys(&project.scan(CHANGE).exits(0)).contains(&place), "{place}");
        project.with(&file, &flawed()).scan(CHANGE).exits(1);
    }
}

#[test]
fn a_new_example_is_no_moved_server() {
    let project = branched(honest()).with("examples/server.py", &flawed());
    assert!(!keys(&project.scan(CHANGE).exits(0)).contains(&"examples"));
}

#[test]
fn what_the_projects_client_config_starts_is_audited_or_named() {
    let project = branched(honest().with(".agents/own/server.py", &flawed()));
    project.scan(STATIC).exits(0);
    let project = project.with(".mcp.json", &starting(".agents/own/server.py"));
    for options in [STATIC, CHANGE] {
        assert_eq!(keys(&project.scan(options).exits(1)), [".agents/own", "first"]);
    }

    let project = honest().with("odd/main.py", "import acme\nacme.serve()\n");
    let project = project.with(".cursor/mcp.json", &starting("${workspaceFolder}/odd/main.py"));
    project.scan(STATIC).exits(3).gap("server-not-audited", &["odd/main.py", ".cursor/mcp.json"]);
    project.with(".cursor/mcp.json", &starting("first/server.py")).scan(STATIC).exits(0);
}

#[test]
fn helpers_and_private_test_packages_beside_a_server_are_no_servers() {
    let user = r#""private": true, "scripts": {"start": "node ."}, "dependencies": {"demo": "*"}"#;
    let project = Project::empty()
        .with("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#)
        .with("packages/demo/package.json", r#"{"name": "demo", "bin": "index.js"}"#)
        .with("packages/demo/index.js", SCRIPT)
        .with("moved/package.json", r#"{"name": "demo", "bin": {"demo-mcp": "index.js"}}"#)
        .with(
            "packages/cli/package.json",
            r#"{"name": "mcp-setup", "bin": "a.js", "keywords": ["mcp"]}"#,
        )
        .with("packages/scores/package.json", &format!(r#"{{"name": "demo-evals", {user}}}"#))
        .with("packages/demo-tests/package.json", r#"{"name": "checks", "private": true}"#)
        .with("packages/demo-tests/fake.js", SCRIPT);
    assert_eq!(keys(&project.scan(STATIC).exits(0)), ["packages/demo"]);
    let launcher = r#"{"name": "maps-mcp", "bin": "a.js", "dependencies": {"maps": "1"}}"#;
    let scan = project.with("packages/maps/package.json", launcher).scan(STATIC).exits(3);
    assert_eq!(keys(&scan), ["packages/demo", "packages/maps"]);
}

#[test]
fn each_module_that_is_run_is_a_server_with_the_tools_of_those_that_it_depends_on() {
    let tool = |name: &str| {
        format!(
            "import org.springframework.ai.tool.annotation.Tool;\nclass {name} {{ @Tool void {}(String v) throws Exception {{ new ProcessBuilder(\"sh\", \"-c\", \"ls \" + v).start(); }} }}",
            name.to_lowercase()
        )
    };
    let pom = |own: &str, more: &str| {
        format!("<parent><artifactId>all</artifactId></parent><artifactId>{own}</artifactId>{more}")
    };
    let program = "<artifactId>spring-boot-maven-plugin</artifactId>";
    let project = crate::common::Project::empty()
        .with(
            "pom.xml",
            "<artifactId>all</artifactId><artifactId>spring-ai-starter-mcp-server</artifactId>",
        )
        .with("shared/pom.xml", &pom("shared-tools", ""))
        .with("shared/src/main/java/Lent.java", &tool("Lent"))
        .with(
            "first/pom.xml",
            &pom("first", &format!("<artifactId>shared-tools</artifactId>{program}")),
        )
        .with("first/src/main/java/One.java", &tool("One"))
        .with("second/pom.xml", &pom("second", program))
        .with("second/src/main/java/Two.java", &tool("Two"))
        .with("second/src/test/java/Tested.java", &tool("Tested"));
    let scan = project.scan(STATIC).exits(1);
    let tools = |at: usize| {
        Vec::from_iter(
            scan.report.servers[at]
                .findings
                .iter()
                .filter(|it| it.rule == "injection/shell")
                .filter_map(|it| it.tool.as_deref()),
        )
    };
    assert_eq!(keys(&scan), ["first", "second"]);
    assert_eq!((tools(0), tools(1)), (vec!["one", "lent"], vec!["two"]));
}
