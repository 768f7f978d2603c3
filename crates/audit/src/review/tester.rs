//! Asks for call sequences, and has those that are fit to run tried in the jail.

use std::collections::BTreeMap;

use mcpgate_core_analysis::Rules;
use mcpgate_fuzzer::Unfit;
use mcpgate_model::{Flaw, Gap, GapCode, Progress, Proposals, Review, Sequence, Server};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Reviewer;
use super::prompts::ROLES;
use super::tool_list::{Lists, lists};
use crate::settings::Settings;
use crate::{passes, sequences};

/// For one answer. Each sequence costs a jail or more.
const MAX_SEQUENCES: usize = 4;
const MAX_STEPS: usize = 6;

/// Each sequence is read by itself, so that one piece of junk does not cost the others.
#[derive(Deserialize)]
struct Answer {
    sequences: Vec<Value>,
}

impl Reviewer {
    /// Adds to the server's findings what the model's sequences prove. Returns those that did.
    pub(crate) async fn test(
        &self,
        settings: &Settings,
        server: &mut Server,
        rules: &Rules,
        progress: Progress<'_>,
    ) -> Vec<Sequence> {
        let mut review = self.blank();
        let mut confirmed = Vec::new();
        if server.observer.is_none() {
            let message = "the server was not run, so no call sequences were asked for";
            review.gaps.push(Gap::new(GapCode::TesterSkipped, message));
        } else {
            progress("asking the model for call sequences");
            if let Some(proposed) = self.proposals(settings, server, &mut review).await {
                let fit = sift(&proposed, settings, server, rules, &mut review.gaps);
                let tried = passes::prove(settings, &fit, server, rules, progress).await;
                review.gaps.extend(tried.gaps.into_iter().map(|gap| gap.blocking_if(false)));
                confirmed = tried.confirmed;
                review.sequences = Some(Proposals {
                    proposed: proposed.len(),
                    dropped: proposed.len() - fit.len(),
                    confirmed: confirmed.len(),
                });
            }
        }
        server.review = Some(review);
        confirmed
    }

    /// `None` when no answer came.
    async fn proposals(
        &self,
        settings: &Settings,
        server: &Server,
        review: &mut Review,
    ) -> Option<Vec<Value>> {
        let Lists { lists, left_out } = lists(server, settings, &self.outgoing);
        if left_out > 0 {
            let message = format!("{left_out} of the tools did not fit into the tester's prompts");
            review.gaps.push(Gap::new(GapCode::ToolsNotShown, message));
        }
        let (schema, mut proposed) = (schema(), None::<Vec<Value>>);
        for list in lists {
            let data = json!({ "tools": list });
            let prompt = ROLES.tester.prompt(&data);
            let answer = self.ask("tester", review, self.chat.json(&prompt, &schema)).await;
            if let Some(Answer { sequences }) = answer {
                proposed.get_or_insert_default().extend(sequences.into_iter().take(MAX_SEQUENCES));
            }
        }
        proposed
    }
}

fn sift(
    proposed: &[Value],
    settings: &Settings,
    server: &Server,
    rules: &Rules,
    gaps: &mut Vec<Gap>,
) -> Vec<Sequence> {
    let (mut fit, mut dropped) = (Vec::new(), BTreeMap::<Unfit, usize>::new());
    for proposal in proposed {
        let admitted = Sequence::deserialize(proposal)
            .map_err(|_| Unfit::Malformed)
            .and_then(|sequence| sequences::admit(&sequence, settings, server, rules));
        match admitted {
            Ok(sequence) if fit.contains(&sequence) => {
                *dropped.entry(Unfit::Repeated).or_default() += 1
            }
            Ok(sequence) => fit.push(sequence),
            Err(cause) => *dropped.entry(cause).or_default() += 1,
        }
    }
    gaps.extend(dropped.into_iter().map(|(cause, count)| {
        let which = if count == 1 {
            "a sequence was".into()
        } else {
            format!("each of {count} sequences was")
        };
        Gap::new(GapCode::SequenceDropped, format!("{which} dropped because {cause}"))
    }));
    fit
}

/// It becomes a part of the instructions, and so names none of the server's tools.
fn schema() -> Value {
    let object = |properties: Value| {
        let required: Vec<_> =
            properties.as_object().into_iter().flat_map(|it| it.keys()).collect();
        json!({ "type": "object", "properties": properties, "required": required })
    };
    let list =
        |item: Value, most: usize| json!({ "type": "array", "items": item, "maxItems": most });
    let flaws: Vec<_> = Flaw::ALL.iter().collect();
    let step = object(json!({ "tool": { "type": "string" }, "arguments": { "type": "object" } }));
    let probe = object(json!({
        "step": { "type": "integer" },
        "parameter": { "type": "string" },
        "flaw": { "enum": flaws },
    }));
    let sequence = object(json!({ "steps": list(step, MAX_STEPS), "probe": probe }));
    object(json!({ "sequences": list(sequence, MAX_SEQUENCES) }))
}
