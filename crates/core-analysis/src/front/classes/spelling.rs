//! Spellings that the grammars misread, each changed to one of the same length that they read well.

use std::borrow::Cow;

use regex::{Captures, regex};

use crate::language::Language;

pub(in crate::front) fn respelled(language: Language, text: &str) -> Cow<'_, str> {
    match language {
        // The outer class in a record's pattern.
        Language::Java => regex!(r"(?-u)\b(instanceof |case )((?:\w+\.)+)([A-Z]\w*\()")
            .replace_all(text, |it: &Captures| [&it[1], &blank(&it[2]), &it[3]].concat()),
        Language::Kotlin => kotlin(text),
        // The build's symbols are not known, so every side of an `#if` is read.
        Language::CSharp => regex!(r"(?m)^[ \t]*#[ \t]*(if|elif|else|endif)(?-u:\b).*")
            .replace_all(text, |it: &Captures| blank(&it[0])),
        _ => text.into(),
    }
}

fn kotlin(text: &str) -> Cow<'_, str> {
    let misread = regex!(
        r#"(?x-u)
          \b([a-z]\w*) (<[A-Z][\w\ ,.?*<>]*>) (\ ?[({])  # type arguments, taken for comparisons
        | \ \} (\r?\n)                                   # a class must end on a line of its own
        | (\n[\ \t]* is\ [\w.]+) \ if\                   # a guard in a `when`
        | \bcontext\(\w+:\ [\w\ ,.:?*<>]*\)              # context parameters
        | ([\ (]) \$\$ "                                 # a string that needs two dollars for a name
        "#
    );
    misread.replace_all(text, |it: &Captures| {
        match [1, 4, 5, 6].map(|at| Some(it.get(at)?.as_str())) {
            [Some(callee), ..] => [callee, &blank(&it[2]), &it[3]].concat(),
            [_, Some(end), ..] => ["\n}", end].concat(),
            [_, _, Some(test), _] => [test, ",   "].concat(),
            [.., Some(before)] => [before, "  \""].concat(),
            _ => blank(&it[0]),
        }
    })
}

fn blank(text: &str) -> String {
    " ".repeat(text.len())
}

#[cfg(test)]
mod tests {
    use crate::front::lower;

    #[test]
    fn new_syntax_is_no_damage() {
        for (path, text) in [
            (
                "a.java",
                "class A { void f() { if (m instanceof Schema.Request(String id)) g(id); } }",
            ),
            ("a.kt", "interface A { fun f() }\ncontext(log: Logger)\nfun g() = get<A>(b)\n"),
            ("a.kt", "fun f() = when (x) {\n  is A if x.b -> g($$\"$schema\")\n  else -> 2\n}\n"),
            ("a.cs", "class A {\n#if B\n int c;\n#else\n long c;\n#endif\n}"),
        ] {
            assert_eq!(lower(path, text).unwrap().syntax_error, None, "{text}");
        }
    }
}
