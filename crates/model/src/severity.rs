//! How bad a finding is.

crate::word_enum! {
    /// How bad a finding is.
    Severity {
        Low = "low",
        Medium = "medium",
        High = "high",
        Critical = "critical",
    }
}

impl Severity {
    pub fn shifted(self, shift: Shift) -> Self {
        match (shift, self) {
            (Shift::Down, _) => self.lowered(),
            (Shift::None, _) => self,
            (Shift::Up, Self::Low) => Self::Medium,
            (Shift::Up, Self::Medium) => Self::High,
            (Shift::Up | Shift::Top, _) => Self::Critical,
        }
    }

    /// One step down, stopping at low.
    pub fn lowered(self) -> Self {
        match self {
            Self::Critical => Self::High,
            Self::High => Self::Medium,
            Self::Medium | Self::Low => Self::Low,
        }
    }
}

/// How a finding stands to its rule's severity, which only the rule's file states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Down,
    None,
    Up,
    /// A proof that the flaw runs commands.
    Top,
}

impl Shift {
    pub fn down_if(condition: bool) -> Self {
        if condition { Self::Down } else { Self::None }
    }

    pub fn up_if(condition: bool) -> Self {
        if condition { Self::Up } else { Self::None }
    }
}
