//! Whose each task is. Its result comes later, under a request that names no tool.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use serde_json::Value;

use crate::locked;
use crate::wire::field;

const MAX_TASKS: usize = 10_000;
const MAX_ID_BYTES: usize = 1024;

#[derive(Clone)]
pub(super) struct Task {
    pub(super) owner: String,
    pub(super) filters: Option<bool>,
}

#[derive(Default)]
pub(super) struct Tasks(Mutex<(HashMap<String, Task>, VecDeque<String>)>);

impl Tasks {
    /// The id of the task that a result announces, in either revision's shape.
    pub(super) fn announced(result: &Value) -> Option<&str> {
        let id = field(result, "task")["taskId"].as_str().or(field(result, "taskId").as_str());
        id.filter(|id| id.len() <= MAX_ID_BYTES)
    }

    /// The ids that a request asks about.
    pub(super) fn named(params: &Value) -> impl Iterator<Item = &Value> {
        let watched = params["notifications"]["taskIds"].as_array().into_iter().flatten();
        watched.chain(params.get("taskId"))
    }

    pub(super) fn add(&self, id: &str, task: Task) {
        let (tasks, order) = &mut *locked(&self.0);
        if !tasks.contains_key(id) {
            tasks.insert(id.into(), task);
            order.push_back(id.into());
        }
        if order.len() > MAX_TASKS {
            tasks.remove(&order.pop_front().unwrap_or_default());
        }
    }

    pub(super) fn get(&self, id: &Value) -> Option<Task> {
        locked(&self.0).0.get(id.as_str()?).cloned()
    }
}
