//! The `accept` verb: writes every finding of one flaw into the config.

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use mcpgate_audit::{ConfigChoice, Request};
use mcpgate_model::{Finding, Report};
use mcpgate_project::files::CONFIG_FILE;
use mcpgate_reporter::{flaws, plain, saved};
use toml_edit::{ArrayOfTables, Item, TableLike, Value, value};

use crate::arguments::Launch;
use crate::config_file::ConfigFile;
use crate::{Status, console, verbs};

#[derive(Args)]
pub(crate) struct Arguments {
    /// A finding's id, or the start of it
    id: String,
    /// What was scanned
    #[arg(default_value = ".")]
    target: String,
    /// Why the flaw is safe here
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
    /// The last day on which the acceptance holds
    #[arg(long, visible_alias = "until", value_name = "YYYY-MM-DD", value_parser = day)]
    expires: Option<Date>,
    /// Look the id up in a report from `scan --format json`, and do not scan again
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Run none of the target's code to look the id up
    #[arg(long)]
    static_only: bool,
    /// A folder of extra rule files; repeatable
    #[arg(long, value_name = "DIR")]
    rules: Vec<PathBuf>,
    #[command(flatten)]
    launch: Launch,
}

fn reason(text: &str) -> Result<String, String> {
    let reason = Some(text.trim().to_owned()).filter(|reason| !reason.is_empty());
    reason.ok_or_else(|| "say why the flaw is safe here".into())
}

fn day(text: &str) -> Result<Date, String> {
    let day: Date = text.parse().map_err(|_| "expected a day, such as 2027-03-31")?;
    let today = jiff::Timestamp::now().to_zoned(TimeZone::UTC).date();
    if day < today { Err("that day is past".into()) } else { Ok(day) }
}

pub(crate) fn run(arguments: Arguments) -> Result<Status, String> {
    let Arguments { id, target, reason, expires, report, static_only, rules, launch } = arguments;
    let mut request = Request { static_only, rules, ..launch.into_request(target) };
    let mut config = ConfigFile::open(&config_path(&request)?)?;
    if !config.path.exists() && matches!(request.config, ConfigChoice::File(_)) {
        request.config = ConfigChoice::None;
    }
    let report = match report {
        Some(path) => saved::read(&path)?,
        None => verbs::audit(&request)?,
    };
    let mut text = format!("Accepted in {}:\n", config.path.display());
    for finding in flaw_of(&report, &id.trim().to_ascii_lowercase())? {
        let fill = |entry: &mut dyn TableLike| {
            set(entry, "id", &finding.id);
            set(entry, "reason", &reason);
            match expires {
                Some(day) => set(entry, "expires", &day.to_string()),
                None => _ = entry.remove("expires"),
            }
            if entry.contains_key("severity") {
                set(entry, "severity", finding.severity.as_str());
            }
        };
        record(&mut config, &finding.id, fill)?;
        text += &format!("  {} {}: {}\n", finding.id, finding.rule, finding.message);
    }
    config.save()?;
    console::print(&plain(&text))?;
    Ok(Status::Pass)
}

fn config_path(request: &Request) -> Result<PathBuf, String> {
    let target = Path::new(&request.target);
    match &request.config {
        ConfigChoice::File(path) => Ok(path.clone()),
        ConfigChoice::InTarget if target.is_dir() => Ok(target.join(CONFIG_FILE)),
        _ => Err("name the file to write with `--config`, and scan with the same option".into()),
    }
}

fn flaw_of<'a>(report: &'a Report, id: &str) -> Result<Vec<&'a Finding>, String> {
    let has_id = |flaw: &Vec<&Finding>| flaw.iter().any(|finding| finding.id.starts_with(id));
    let mut found = flaws(report).filter(|flaw| !id.is_empty() && has_id(flaw));
    match (found.next(), found.next()) {
        (Some(flaw), None) => Ok(flaw),
        (Some(_), Some(_)) => Err(format!("more than one flaw has an id that starts with `{id}`")),
        (None, _) => Err(format!(
            "the audit has no finding `{id}`; give the options of the scan that showed it, or its JSON with `--report`"
        )),
    }
}

/// A comment beside the old value stays.
fn set(entry: &mut dyn TableLike, key: &str, text: &str) {
    match entry.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            let decor = old.decor().clone();
            *old = Value::from(text);
            *old.decor_mut() = decor;
        }
        None => _ = entry.insert(key, value(text)),
    }
}

/// Renews the entry that the finding has, or adds one.
fn record(
    config: &mut ConfigFile,
    id: &str,
    fill: impl Fn(&mut dyn TableLike),
) -> Result<(), String> {
    let list = config.document.entry("accept").or_insert(ArrayOfTables::new().into());
    let count = list.as_array().map(|it| it.len()).or(list.as_array_of_tables().map(|it| it.len()));
    let count = count.ok_or("`accept` in the config is not a list of tables")?;
    let is_own = |position: &usize| {
        let known = list[*position].get("id").and_then(Item::as_str);
        known.is_some_and(|known| known.trim().eq_ignore_ascii_case(id))
    };
    if let Some(entry) = (0..count).find(is_own).and_then(|it| list[it].as_table_like_mut()) {
        fill(entry);
    } else if let Some(inline) = list.as_array_mut() {
        let mut entry = toml_edit::InlineTable::new();
        fill(&mut entry);
        inline.push(entry);
    } else {
        let mut entry = config.new_table();
        fill(&mut entry);
        if let Some(tables) = config.document["accept"].as_array_of_tables_mut() {
            tables.push(entry);
        }
    }
    Ok(())
}
