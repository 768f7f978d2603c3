//! Tells what exists once for the whole process from what each request or session gets anew.

use rustc_hash::FxHashSet;

use super::code::Code;
use super::value::{Cell, Home, Key};
use crate::ir::{CONSTRUCTOR, Expr, Name, Role};
use crate::walk::{walk, word};

/// Calls between the top-level code and a function that still counts as start-up.
const MAX_STARTUP_DEPTH: u32 = 5;

impl Code<'_> {
    /// Whether one value of the cell serves every caller.
    pub(super) fn is_process_wide(&self, cell: Cell) -> bool {
        match cell.home {
            Home::Module(_) | Home::Library => true,
            Home::Frame(file, frame) => {
                let owner =
                    (0..).zip(&self.unit(file).functions).find(|(_, own)| own.frame == frame);
                owner.is_some_and(|(id, _)| self.is_startup((file, id), MAX_STARTUP_DEPTH))
            }
            Home::Instance { class: (_, class), is_middleware } => {
                self.is_called_at_startup(class, false, MAX_STARTUP_DEPTH).unwrap_or(is_middleware)
            }
        }
    }

    fn is_startup(&self, key: Key, depth: u32) -> bool {
        let name = self.name(key);
        if self.is_top_level(key) || name == "main" {
            return true;
        }
        let takes_request = |parameter| self.is_request(key.0, parameter);
        if depth == 0 || name.is_empty() || self.function(key).parameters.iter().any(takes_request)
        {
            return false;
        }
        let outline = self.outline(key.0);
        let constructs = |class: &&Name| {
            let constructor = outline.members.get(&(**class, crate::ir::name(CONSTRUCTOR)));
            matches!(constructor, Some(Expr::Closure(id, _)) if *id == key.1)
        };
        let class = outline.owners.get(&key.1).filter(constructs);
        self.is_called_at_startup(*class.unwrap_or(&name), class.is_none(), depth - 1) == Some(true)
    }

    /// None when no call is seen. A function that is also handed to other code may run for each session.
    fn is_called_at_startup(&self, name: Name, must_not_escape: bool, depth: u32) -> Option<bool> {
        if let Some(known) = self.used_once.borrow().get(&(name, must_not_escape)) {
            return *known;
        }
        self.used_once.borrow_mut().insert((name, must_not_escape), Some(false));
        let mut answer = None;
        for user in self.mentioning(&FxHashSet::from_iter([name])) {
            let (calls, mentions) = self.uses(user, name);
            let escapes = must_not_escape && mentions > calls;
            if escapes || calls > 0 {
                answer = Some(answer != Some(false) && !escapes && self.is_startup(user, depth));
            }
        }
        self.used_once.borrow_mut().insert((name, must_not_escape), answer);
        answer
    }

    /// How often the function calls the name, and how often it mentions it.
    fn uses(&self, user: Key, name: Name) -> (usize, usize) {
        let (unit, function) = (self.unit(user.0), self.function(user));
        let is_it = |expr: &Expr| {
            matches!(expr, Expr::Variable(_) | Expr::Member(..)) && word(unit, expr) == name
        };
        let (mut calls, mut mentions) = (0, 0);
        if function.role != Role::Lazy {
            walk(&function.body, &mut |expr| match expr {
                Expr::Call(call) if is_it(&call.callee) => calls += 1,
                Expr::Record(Some(class), _) if is_it(class) => calls += 1,
                other => mentions += usize::from(is_it(other)),
            });
        }
        (calls, mentions)
    }
}
