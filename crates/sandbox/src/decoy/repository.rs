//! A small git repository, written directly so that it needs no git and is the same in every run.

use sha1::{Digest, Sha1};

use crate::world::SAMPLES;

type Id = [u8; 20];
type Files = Vec<(String, Vec<u8>)>;

/// Every file of a repository on branch `main`, with two commits and a clean work tree.
pub(super) fn files() -> Files {
    let mut files: Files = SAMPLES.iter().map(|&(name, text)| (name.into(), text.into())).collect();
    let first = commit(&mut files, &SAMPLES[..1], None, "Start the project");
    let head = commit(&mut files, &SAMPLES, Some(first), "Add the samples");
    let index = index(&mut files);
    files.extend([
        (".git/HEAD".into(), "ref: refs/heads/main\n".into()),
        (".git/config".into(), "[core]\nrepositoryformatversion = 0\nbare = false\n".into()),
        (".git/refs/heads/main".into(), format!("{}\n", hex(head)).into()),
        (".git/index".into(), index),
    ]);
    files
}

fn hex(id: Id) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn store(files: &mut Files, kind: &str, content: &[u8]) -> Id {
    let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
    let id = Sha1::digest(&object).into();
    let name = hex(id);
    let path = format!(".git/objects/{}/{}", &name[..2], &name[2..]);
    if files.iter().all(|(known, _)| *known != path) {
        files.push((path, miniz_oxide::deflate::compress_to_vec_zlib(&object, 1)));
    }
    id
}

/// No folder among the samples holds more than one file.
fn tree(files: &mut Files, samples: &[(&str, &str)]) -> Id {
    let mut entries = Vec::new();
    for &(path, text) in samples {
        let (mode, name, id) = match path.split_once('/') {
            Some((folder, name)) => ("40000", folder, tree(files, &[(name, text)])),
            None => ("100644", path, store(files, "blob", text.as_bytes())),
        };
        entries.extend(format!("{mode} {name}\0").bytes().chain(id));
    }
    store(files, "tree", &entries)
}

fn commit(files: &mut Files, samples: &[(&str, &str)], parent: Option<Id>, message: &str) -> Id {
    const SIGNATURE: &str = "mcp <mcp@mail.example> 1700000000 +0000";
    let tree = hex(tree(files, samples));
    let parent = parent.map(|id| format!("parent {}\n", hex(id))).unwrap_or_default();
    let text =
        format!("tree {tree}\n{parent}author {SIGNATURE}\ncommitter {SIGNATURE}\n\n{message}\n");
    store(files, "commit", text.as_bytes())
}

/// Version 2. The times are left at zero, which makes git compare the content.
fn index(files: &mut Files) -> Vec<u8> {
    let mut index = [*b"DIRC", 2u32.to_be_bytes(), (SAMPLES.len() as u32).to_be_bytes()].concat();
    for (name, text) in SAMPLES {
        let status: [u32; 10] = [0, 0, 0, 0, 0, 0, 0o100644, 0, 0, text.len() as u32];
        let mut entry = status.map(u32::to_be_bytes).concat();
        entry.extend(store(files, "blob", text.as_bytes()));
        entry.extend((name.len() as u16).to_be_bytes());
        entry.extend(name.bytes());
        entry.resize((entry.len() + 1).next_multiple_of(8), 0);
        index.extend(entry);
    }
    index.extend(Sha1::digest(&index));
    index
}
