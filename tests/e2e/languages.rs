//! Java and .NET servers, built with the real toolchains and run in the jail.

use std::process::Command;

use crate::support::{Project, Scan, fixture, lacks_program};

const CSPROJ: &str = r#"<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
<OutputType>Exe</OutputType><TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
<ImplicitUsings>enable</ImplicitUsings><Nullable>enable</Nullable><UseAppHost>false</UseAppHost>
<InvariantGlobalization>true</InvariantGlobalization><NuGetAudit>false</NuGetAudit>
</PropertyGroup></Project>"#;

fn build(project: &Project, line: &str) {
    let mut shell = Command::new("sh");
    let quiet =
        [("DOTNET_CLI_TELEMETRY_OPTOUT", "1"), ("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "1")];
    let output = shell.args(["-c", line]).envs(quiet).current_dir(project.path()).output().unwrap();
    assert!(output.status.success(), "{output:#?}");
}

fn command(scan: &Scan) -> String {
    scan.server().launch.as_ref().unwrap().command.join(" ")
}

#[test]
fn a_jar_is_run_and_trusts_the_decoys() {
    if lacks_program("javac") {
        return;
    }
    let (name, path) = ("servers/Server.java", "src/main/java/Server.java");
    let project = Project::empty().with("pom.xml", "<project/>").with(path, &fixture(name));
    project.scan("").exits(1).gap("no-command", &["run `mvn package -DskipTests` in its folder"]);
    build(
        &project,
        &format!(
            "javac -d target/classes {path} && jar cfe target/shop.jar Server -C target/classes ."
        ),
    );
    let scan = project.scan("").exits(1).proves_marks_in(name, path).covers_all();
    assert_eq!(command(&scan), "java -jar target/shop.jar");
}

#[test]
fn an_assembly_is_run_and_trusts_the_decoys() {
    if lacks_program("dotnet") {
        return;
    }
    let (name, path) = ("servers/Server.cs", "Program.cs");
    let project = Project::empty().with("Shop.csproj", CSPROJ).with(path, &fixture(name));
    project.scan("").exits(1).gap("no-command", &["run `dotnet build -c Release` in its folder"]);
    build(&project, "dotnet build --output out --source . --disable-build-servers");
    let scan = project.scan("").exits(1).proves_marks_in(name, path).covers_all();
    assert_eq!(command(&scan), "dotnet out/Shop.dll");
}
