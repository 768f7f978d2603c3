//! Shares out a large server's tools among several jails. How they are shared depends on the tools
//! alone. The machine decides only how many of the jails run at a time, so the report is the same on any.

use futures_util::future::{LocalBoxFuture, ready};
use futures_util::{StreamExt, stream};
use mcpgate_model::{Gap, Observed};

use crate::attack::ProbeLog;
use crate::fuzz_order::Turn;
use crate::lane::Lane;
use crate::reach::{Target, turn};
use crate::runner::{Learned, Runner};
use crate::subject::Subject;
use crate::trace::Traces;
use crate::{Plan, parameter_count};

/// How many tools and parameters there have to be for each further jail, which costs a start.
const SIZES: [usize; 3] = [40, 400, 800];

pub(crate) fn lane_count(plan: &Plan) -> usize {
    let size: usize =
        plan.entries.iter().map(|it| 1 + parameter_count(&it.declaration.input_schema)).sum();
    1 + SIZES.iter().filter(|least| size >= **least).count()
}

/// What a lane leaves behind.
struct Finished<'a> {
    targets: Vec<Target<'a>>,
    traces: Traces,
    probe_log: ProbeLog,
    learned: Learned,
    result: Result<(), Gap>,
}

/// The wait for a twin's last effects, and its end. It can go on beside other work.
pub(crate) type Ending<'a, S> =
    LocalBoxFuture<'a, (Result<[Vec<Observed>; 2], Gap>, <S as Subject>::Record)>;

/// Leaves all that the other lanes found in `first`, whatever ended them.
pub(crate) async fn probe<'s, S: Subject + 's>(
    first: &mut Lane<'_, '_, S>,
    count: usize,
    at_once: usize,
) -> (Result<(), Gap>, Vec<Ending<'s, S>>) {
    let mut shares = shares(std::mem::take(&mut first.targets), count);
    first.targets = shares.remove(0);
    shares.retain(|share| !share.is_empty());
    let (progress, deadline) = (first.progress, first.runner.deadline);
    let starts: Vec<_> = shares
        .into_iter()
        .map(|share| (share, first.runner.twin(), first.runner.learned()))
        .collect();
    let others = starts.into_iter().map(async |(targets, start, learned)| {
        let Ok(mut subject) = S::start(start).await else { return Err(targets) };
        let mut lane = Lane::new(Runner::new(&mut subject), targets, progress);
        (lane.runner.deadline, lane.confirms) = (deadline, false);
        let work = async {
            lane.runner.take_up(learned).await?;
            lane.probe().await
        };
        let result = Box::pin(work).await;
        let end = tokio::time::Instant::now() + lane.patience();
        let Lane { runner, targets, traces, probe_log, .. } = lane;
        let finished = Finished { targets, traces, probe_log, learned: runner.learned(), result };
        let ending: Ending<S> = Box::pin(async move {
            tokio::time::sleep_until(end).await;
            let events = async { Ok([subject.events().await?, subject.shut_down().await?]) };
            (events.await, subject.finish().await)
        });
        // Its place is needed for the next.
        Ok((finished, if count > at_once { Box::pin(ready(ending.await)) } else { ending }))
    });
    let others = stream::iter(others).buffered(at_once.max(2) - 1).collect::<Vec<_>>();
    let (mut result, others) = match at_once {
        0 | 1 => (first.probe().await, Box::pin(others).await),
        _ => tokio::join!(Box::pin(first.probe()), Box::pin(others)),
    };
    let (mut unstarted, mut endings) = (Vec::new(), Vec::new());
    for other in others {
        match other {
            Err(targets) => unstarted.extend(targets),
            Ok((mut lane, ending)) => {
                first.targets.append(&mut lane.targets);
                first.traces.append(&mut lane.traces);
                first.probe_log.append(lane.probe_log);
                result = result.and(lane.result).and(first.runner.merge(lane.learned).await);
                endings.push(ending);
            }
        }
    }
    // A server that could not be started twice has the rest done in its one jail.
    let mut done = std::mem::replace(&mut first.targets, unstarted);
    if result.is_ok() && !first.targets.is_empty() {
        result = first.probe().await;
    }
    first.targets.append(&mut done);
    (result, endings)
}

/// Each tool goes to the lightest share so far. Those that change the whole server stay in the first.
fn shares(targets: Vec<Target<'_>>, count: usize) -> Vec<Vec<Target<'_>>> {
    let mut shares: Vec<(usize, Vec<_>)> = (0..count).map(|_| (0, Vec::new())).collect();
    for target in targets {
        let weight = (1 + target.slots.len()) * if target.runs_programs() { 4 } else { 1 };
        let open =
            if matches!(turn(&target), Turn::SignsIn | Turn::Configures) { 1 } else { count };
        if let Some((load, share)) = shares[..open].iter_mut().min_by_key(|(load, _)| *load) {
            *load += weight;
            share.push(target);
        }
    }
    shares.into_iter().map(|(_, share)| share).collect()
}
