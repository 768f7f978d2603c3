//! Finds a model's threshold on half of some labelled calls, and tests it on the other half.

use std::time::{Duration, Instant};

use super::examples::Examples;
use super::statistics::Scores;
use super::{Semantic, Settings};

/// With this many calls unanswered, and most of them so far, the model is of no use.
const MAX_UNANSWERED: usize = 5;

#[derive(Debug)]
pub struct Calibrator {
    semantic: Semantic,
    settings: Settings,
}

/// The counts, the AUC and the delays are those of the held-out calls.
#[derive(Debug)]
pub struct Calibration {
    pub tuning_calls: usize,
    pub attacks: usize,
    pub refused_attacks: usize,
    pub honest: usize,
    pub refused_honest: usize,
    pub auc: f64,
    pub beats_chance: bool,
    pub median_delay: Duration,
    pub longest_delay: Duration,
    /// Why each call of either half got no answer, if any did not.
    pub failures: Vec<String>,
    /// The `[semantic]` table for a policy.
    pub table: String,
}

impl Calibrator {
    pub fn new(
        url: String,
        model: String,
        allowed: Option<String>,
        timeout: Option<Duration>,
    ) -> Result<Self, String> {
        let settings = Settings {
            url,
            model,
            // The highest there is, so that every piece of a long call is scored.
            threshold: 1.0_f64.next_down(),
            timeout: timeout.map(|timeout| timeout.as_secs_f64()),
            allowed,
            piece_bytes: None,
            max_pieces: None,
        };
        Ok(Self { semantic: Semantic::new(settings.clone())?, settings })
    }

    /// `false_refusals` is the share of honest calls that may be refused, from 0 to below 1.
    pub async fn run(
        self,
        Examples(examples): &Examples,
        false_refusals: f64,
        progress: impl Fn(&str),
    ) -> Result<Calibration, String> {
        let (mut tuning, mut held_out) = (Scores::default(), Scores::default());
        let (mut delays, mut failures) = (Vec::new(), Vec::new());
        for (done, example) in examples.iter().enumerate() {
            progress(&format!("scoring call {} of {}", done + 1, examples.len()));
            let start = Instant::now();
            let score = match self.semantic.judge(&example.tool, &example.arguments).await {
                Ok(judgement) => judgement.probability,
                Err(error) => {
                    failures.push(error.to_string());
                    let is_hopeless = failures.len() >= MAX_UNANSWERED.max(done / 2);
                    if error.is_final() || is_hopeless {
                        return Err(format!("at a call of {}: {error}", example.tool["name"]));
                    }
                    f64::INFINITY
                }
            };
            delays.extend(example.is_held_out.then(|| start.elapsed()));
            let half = if example.is_held_out { &mut held_out } else { &mut tuning };
            if example.is_attack { &mut half.attacks } else { &mut half.honest }.push(score);
        }
        let threshold = tuning.threshold(false_refusals);
        let threshold = threshold.ok_or("no threshold lets that many honest calls through")?;
        let table = toml::to_string(&Settings { threshold, ..self.settings });
        let refused = |scores: &[f64]| scores.iter().filter(|score| **score > threshold).count();
        delays.sort();
        Ok(Calibration {
            tuning_calls: tuning.attacks.len() + tuning.honest.len(),
            attacks: held_out.attacks.len(),
            refused_attacks: refused(&held_out.attacks),
            honest: held_out.honest.len(),
            refused_honest: refused(&held_out.honest),
            auc: held_out.auc(),
            beats_chance: held_out.beats_chance(),
            median_delay: delays[delays.len() / 2],
            longest_delay: delays[delays.len() - 1],
            failures,
            table: format!("[semantic]\n{}", table.map_err(|error| error.to_string())?),
        })
    }
}
