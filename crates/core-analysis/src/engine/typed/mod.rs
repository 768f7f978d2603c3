//! What a compiler settles by declared types, in Java, Kotlin and C#: which object has a name, which
//! overload is called, and which classes stand behind an interface.

mod members;
mod overloads;
mod packages;

pub(super) use packages::OUTER;
