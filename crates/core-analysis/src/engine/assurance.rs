//! What checks and transformations have established about one piece of input.

use mcpgate_model::Flaw;
use regex::regex;

use crate::Weakness;
use crate::source::Site;

/// The characters that matter to some sink. `a` stands for every letter.
pub(super) const WATCHED: &str = ";&|$`\n<>('\"\\ /.:@-a%?#]";

/// Further things that a value can be known not to be, beside the bits of [`WATCHED`].
pub(super) const DOT_SEGMENTS: u64 = 1 << 24;
pub(super) const OPTION: u64 = 1 << 25;
pub(super) const ABSOLUTE: u64 = 1 << 26;
/// Quoted as one word, it cannot be shell syntax unless it is put inside other quotes.
pub(super) const SHELL_SYNTAX: u64 = 1 << 27;
/// The path or the host itself was confined, and not only a parent folder.
pub(super) const OUTSIDE: u64 = 1 << 28;
/// Shell or query syntax other than in the scope of an IPv6 address, which follows a `%`.
pub(super) const UNSCOPED_SYNTAX: u64 = 1 << 29;
/// Quoted twice, it is still one word to a second shell.
pub(super) const INNER_SHELL_SYNTAX: u64 = 1 << 30;
/// It is no object or list.
pub(super) const STRUCTURE: u64 = 1 << 31;
/// A URL of another kind than the web's.
pub(super) const OTHER_SCHEME: u64 = 1 << 22;
/// A command or a query that starts with another word than those allowed.
pub(super) const OTHER_START: u64 = 1 << 32;
/// Likewise, where all those allowed start a query that reads.
pub(super) const WRITING_START: u64 = 1 << 33;
/// One that holds a forbidden word.
pub(super) const DENIED_WORD: u64 = 1 << 34;
/// Likewise, where the word starts a plain write to a database.
pub(super) const DENIED_WRITE: u64 = 1 << 36;
/// Likewise, where the word is one of the less known ways to write.
pub(super) const DENIED_DETOUR: u64 = 1 << 37;
pub(super) const DENIED: u64 = DENIED_WORD | DENIED_WRITE | DENIED_DETOUR;
/// Dot segments at its very start.
pub(super) const LEADING_DOTS: u64 = 1 << 38;
/// A text that does not start with a slash.
pub(super) const RELATIVE: u64 = 1 << 35;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Assurance {
    excluded: u64,
    cleared: u16,
    doubted: u16,
    /// The outcome of a test that could not be read. Two paths with opposite outcomes cancel.
    unread: Option<bool>,
    pub(super) weakness: Option<(Weakness, Site)>,
    /// Where a check soundly confined a path or a host.
    pub(super) confined_at: Option<Site>,
}

impl Assurance {
    pub(super) const NONE: Self = Self {
        excluded: 0,
        cleared: 0,
        doubted: 0,
        unread: None,
        weakness: None,
        confined_at: None,
    };
    /// The value is one of a fixed set, or a number.
    pub(super) const TOTAL: Self = Self { excluded: !0, cleared: !0, doubted: !0, ..Self::NONE };

    pub(super) fn excluding(bits: u64) -> Self {
        Self { excluded: bits, ..Self::default() }
    }

    pub(super) fn without(characters: &str) -> Self {
        Self::excluding(bits(characters))
    }

    pub(super) fn only(is_allowed: impl Fn(char) -> bool) -> Self {
        Self::without(&WATCHED.replace(is_allowed, ""))
    }

    /// The text holds nothing but these characters.
    pub(super) fn among(set: &str) -> Self {
        Self::only(|c| if c == 'a' { set.contains(char::is_alphabetic) } else { set.contains(c) })
    }

    /// The watched characters that it excludes.
    pub(super) fn characters(self) -> u64 {
        self.excluded & const { bits(WATCHED) }
    }

    /// The text holds nothing but the watched characters that these bits stand for.
    pub(super) fn among_bits(allowed: u64) -> Self {
        Self::excluding(const { bits(WATCHED) } & !allowed)
    }

    pub(super) fn clearing(flaws: &[Flaw]) -> Self {
        Self { cleared: mask(flaws), ..Self::default() }
    }

    pub(super) fn confining(flaw: Flaw, site: Site) -> Self {
        Self { confined_at: Some(site), ..Self::clearing(&[flaw]) }
    }

    pub(super) fn confining_host(site: Site) -> Self {
        Self { excluded: OUTSIDE, ..Self::confining(Flaw::Ssrf, site) }
    }

    pub(super) fn doubting(flaws: &[Flaw]) -> Self {
        Self { doubted: mask(flaws), ..Self::default() }
    }

    pub(super) fn unread(outcome: bool) -> Self {
        Self { unread: Some(outcome), ..Self::default() }
    }

    pub(super) fn weak(weakness: Weakness, site: Site) -> Self {
        Self { weakness: Some((weakness, site)), ..Self::default() }
    }

    pub(super) fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(super) fn lacks(self, characters: &str) -> bool {
        self.rules_out(bits(characters))
    }

    pub(super) fn rules_out(self, bits: u64) -> bool {
        self.implied().excluded & bits == bits
    }

    pub(super) fn clears(self, flaw: Flaw) -> bool {
        self.implied().cleared & mask(&[flaw]) != 0
    }

    pub(super) fn doubts(self, flaw: Flaw) -> bool {
        self.unread.is_some() || self.doubted & mask(&[flaw]) != 0
    }

    /// Takes back what a later change to the value undoes.
    pub(super) fn readmit(self, characters: &str) -> Self {
        self.readmit_bits(bits(characters))
    }

    pub(super) fn readmit_bits(self, bits: u64) -> Self {
        let is_total = self.cleared == !0;
        Self { excluded: self.excluded & !(if is_total { 0 } else { bits }), ..self }
    }

    /// For a path whose dot segments are collapsed, and so can only be at its start.
    pub(super) fn of_normal_path(self) -> Self {
        if self.excluded & LEADING_DOTS == 0 {
            self
        } else {
            self.and(Self::excluding(DOT_SEGMENTS))
        }
    }

    /// After a parser has read it out of a string literal.
    pub(super) fn unescaped(self) -> Self {
        let lost = if self.cleared == !0 { 0 } else { mask(&[Flaw::Code]) };
        Self { cleared: self.cleared & !lost, ..self.readmit("\"\\\n") }
    }

    /// After a shell has taken off one layer of quotes.
    pub(super) fn unquoted(self) -> Self {
        let layer =
            if self.rules_out(INNER_SHELL_SYNTAX) { INNER_SHELL_SYNTAX } else { SHELL_SYNTAX };
        self.readmit_bits(layer)
    }

    /// The text starts with one of these words, or is one of them.
    pub(super) fn starting_with<'w>(words: impl IntoIterator<Item = &'w str>) -> Self {
        let words: Vec<_> = words.into_iter().map(|word| word.trim().to_lowercase()).collect();
        // A list of statements that has this one says what a query is, and limits nothing.
        if words.iter().any(|word| word == "drop") {
            return Self::NONE;
        }
        let reads = |word: &String| ["select", "show", "describe", "desc"].contains(&&**word);
        Self::excluding(OTHER_START | if words.iter().all(reads) { WRITING_START } else { 0 })
    }

    /// The text holds none of the words in this one.
    pub(super) fn denying(words: &str) -> Self {
        let writes = regex!(r"(?i-u)insert|update|merge").is_match(words);
        let detours = regex!(r"(?i-u)attach|call|copy|exec|into|load|pragma|\x01").is_match(words);
        let bit = |is_set, bit| if is_set { bit } else { 0 };
        Self::excluding(DENIED_WORD | bit(writes, DENIED_WRITE) | bit(detours, DENIED_DETOUR))
    }

    /// The value is one of these constants.
    pub(super) fn one_of<'w>(words: impl IntoIterator<Item = &'w str>) -> Self {
        Self { excluded: !WRITING_START | Self::starting_with(words).excluded, ..Self::TOTAL }
    }

    /// Only what these bits say.
    pub(super) fn masked(self, bits: u64) -> Self {
        Self::excluding(self.excluded & bits)
    }

    /// Both hold, and `later` was established last.
    pub(super) fn and(self, later: Self) -> Self {
        let is_repeated = later.weakness.is_none()
            && later.confined_at.is_some()
            && later.confined_at == self.weakness.map(|(_, site)| site);
        let is_overruled = later.excluded & OUTSIDE != 0 || is_repeated;
        let has_passed = |site| self.confined_at == Some(site) && self.weakness.is_none();
        let weakness = match self.weakness {
            // Swallowing a second run of a check that has already passed lets nothing through.
            _ if later.is_swallowed()
                && later.weakness.is_some_and(|(_, site)| has_passed(site)) =>
            {
                None
            }
            earlier if self.is_swallowed() && !is_overruled => earlier,
            earlier => later.weakness.or(earlier.filter(|_| !is_overruled)),
        };
        Self {
            excluded: self.excluded | later.excluded,
            cleared: self.cleared | later.cleared,
            doubted: self.doubted | later.doubted,
            unread: self.unread.or(later.unread),
            weakness,
            confined_at: later.confined_at.or(self.confined_at),
        }
    }

    /// One of the two holds, and which is unknown.
    pub(super) fn or(self, other: Self) -> Self {
        let (a, b) = (self.implied(), other.implied());
        let covered = |x: Self| x.cleared | x.doubted;
        let loosely = |x: Self| if x.unread.is_some() { !0 } else { covered(x) };
        let confines =
            |x: Self| x.weakness.is_some() || loosely(x) & mask(&[Flaw::Path, Flaw::Ssrf]) != 0;
        let survives = |x: Self, y: Self| x.weakness.filter(|_| x.is_swallowed() || confines(y));
        let (first, second) = if b.is_swallowed() { (b, a) } else { (a, b) };
        Self {
            excluded: a.excluded & b.excluded,
            cleared: a.cleared & b.cleared,
            doubted: (covered(a) & loosely(b)) | (loosely(a) & covered(b)),
            unread: a.unread.filter(|_| a.unread == b.unread),
            weakness: survives(first, second).or(survives(second, first)),
            confined_at: a.confined_at.or(b.confined_at).filter(|_| a.cleared & b.cleared != 0),
        }
    }

    pub(super) fn is_swallowed(self) -> bool {
        matches!(self.weakness, Some((Weakness::SwallowedRefusal, _)))
    }

    fn implied(mut self) -> Self {
        const UNSCOPED: u64 = UNSCOPED_SYNTAX | bits("%");
        if self.excluded & UNSCOPED == UNSCOPED {
            self.excluded |= const { bits(";&|$`\n<>('\"\\ @-?#") };
        }
        const CONSEQUENCES: [(u64, u64); 3] =
            [(bits("."), DOT_SEGMENTS), (bits("-"), OPTION), (bits("/"), ABSOLUTE)];
        for (character, consequence) in CONSEQUENCES {
            if self.excluded & character != 0 {
                self.excluded |= consequence;
            }
        }
        let stays_inside = DOT_SEGMENTS | ABSOLUTE;
        if self.excluded & const { bits("/") } != 0 || self.excluded & stays_inside == stays_inside
        {
            self.cleared |= mask(&[Flaw::Path, Flaw::UrlPath]);
        }
        self
    }
}

const fn bits(characters: &str) -> u64 {
    let (mut rest, mut bits) = (characters.as_bytes(), 0);
    while let [byte, later @ ..] = rest {
        (rest, bits) = (later, bits | BIT_OF[*byte as usize]);
    }
    bits
}

const BIT_OF: [u64; 256] = {
    let (mut table, mut at) = ([0; 256], 0);
    while at < WATCHED.len() {
        table[WATCHED.as_bytes()[at] as usize] = 1 << at;
        at += 1;
    }
    table
};

fn mask(flaws: &[Flaw]) -> u16 {
    flaws.iter().fold(0, |mask, &flaw| mask | 1 << flaw as u16)
}
