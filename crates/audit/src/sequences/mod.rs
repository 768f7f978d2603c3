//! Call sequences, saved or just proposed, and whether they are fit to run. They are plain data.

mod gaps;
mod variables;

use mcpgate_core_analysis::{Rules, is_stated_job};
use mcpgate_fuzzer::{Unfit, same_parameter};
use mcpgate_model::{Declaration, EntryKind, Flaw, Sequence, Server, Tool};
use serde_json::Value;

pub(crate) use self::gaps::{hold_to_base, not_run, stopped_by, unused};
pub(crate) use self::variables::Variables;
use crate::settings::Settings;

/// The sequence as it is to be run on this server.
pub(crate) fn admit(
    sequence: &Sequence,
    settings: &Settings,
    server: &Server,
    rules: &Rules,
) -> Result<Sequence, Unfit> {
    if sequence.steps.iter().any(|step| settings.tools.skips(&step.tool)) {
        return Err(Unfit::SkippedTool);
    }
    let sequence = Variables::given(settings).admit(sequence, &server.tools)?;
    if has_own_command(&sequence, &server.tools, rules) {
        Err(Unfit::OwnCommand)
    } else {
        Ok(sequence)
    }
}

/// With a command of its own, a sequence could run whatever another step has stored.
fn has_own_command(sequence: &Sequence, tools: &[Tool], rules: &Rules) -> bool {
    let is_about_sql = sequence.probe.flaw == Flaw::Sql;
    let flaws = || [Flaw::Shell, Flaw::Code].into_iter().chain(is_about_sql.then_some(Flaw::Sql));
    (1..).zip(&sequence.steps).any(|(number, step)| {
        let Some(tool) = tools.iter().find(|it| it.name == step.tool) else { return false };
        let declaration = Declaration {
            description: tool.description.clone(),
            input_schema: tool.input_schema.clone(),
            ..Declaration::new(EntryKind::Tool, &tool.name)
        };
        let is_command = |name: &String| {
            let is_marked =
                number == sequence.probe.step && same_parameter(name, &sequence.probe.parameter);
            !is_marked && flaws().any(|flaw| is_stated_job(&declaration, name, flaw, rules))
        };
        text_parameters(&step.arguments, "").iter().any(is_command)
    })
}

fn text_parameters(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::String(text) if !text.starts_with("<<") => vec![path.trim_start_matches('.').into()],
        Value::Array(items) => {
            items.iter().flat_map(|item| text_parameters(item, &format!("{path}[]"))).collect()
        }
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, it)| text_parameters(it, &format!("{path}.{key}")))
            .collect(),
        _ => Vec::new(),
    }
}

/// A file may serve several servers, and tells them apart by their tools alone.
pub(crate) fn is_about(sequence: &Sequence, server: &Server) -> bool {
    sequence.steps.iter().all(|step| has_tool(server, &step.tool))
}

fn has_tool(server: &Server, name: &str) -> bool {
    server.tools.iter().any(|tool| tool.name == name)
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    pub(crate) fn tool(name: &str) -> Tool {
        Tool {
            name: name.into(),
            description: String::new(),
            input_schema: Value::Null,
            digest: None,
            location: None,
            reached: true,
            completed: None,
            stopped_at: None,
            capabilities: Default::default(),
            valid_calls: Vec::new(),
        }
    }

    #[test]
    fn only_the_marked_parameter_may_be_a_command() {
        let rules = Rules::load(&[]).unwrap();
        let steps = json!([
            {"tool": "write_file", "arguments": {"content": "hello"}},
            {"tool": "run_shell", "arguments": {"command": "sh notes.txt"}},
        ]);
        for (step, parameter, is_own) in [(1, "content", true), (2, "command", false)] {
            let probe = json!({"step": step, "parameter": parameter, "flaw": "shell"});
            let sequence = serde_json::from_value(json!({"steps": steps, "probe": probe})).unwrap();
            let tools = [tool("write_file"), tool("run_shell")];
            assert_eq!(has_own_command(&sequence, &tools, &rules), is_own, "{parameter}");
        }
    }
}
