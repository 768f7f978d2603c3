//! The jail's file system: what it shows, and the order in which it is put together.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{FileType, fstat};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};

use super::disks::{Disks, HostFolder};
use super::mounting::{self, STAGING};
use super::overlay;
use super::trees::{self, Layer, Tree, Wanted};
use crate::world::{HOME, USER_ID};
use crate::{Hindrance, Mount, MountMode, Network, Spec, sys};

/// On a merged-/usr system, most of these are links.
pub(super) const TOP_LEVEL: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

/// Only what programs need in order to load. The rest of /etc says too much about the host.
const SETTINGS: &[&str] = &[
    "/etc/alternatives",
    "/etc/crypto-policies",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/openssl.cnf",
];

const NAME_SETTINGS: &[&str] = &["/etc/hosts", "/etc/resolv.conf"];
const CERTIFICATES: &[&str] = &[
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
];

const DEVICES: &[&str] = &["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

/// The parts of /usr where people keep things of their own.
const PRIVATE_IN_USR: &[&str] = &["/usr/etc", "/usr/local/etc", "/usr/local/src", "/usr/src"];

const PRIVATE_IN_PROC: &[&str] =
    &["/proc/cmdline", "/proc/keys", "/proc/kallsyms", "/proc/timer_list"];
const READ_ONLY_IN_PROC: &[&str] = &["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"];

pub(super) fn wanted(spec: &Spec) -> Vec<Wanted> {
    let network = match spec.network {
        Network::Host => [NAME_SETTINGS, CERTIFICATES].concat(),
        Network::Relayed | Network::Piped => CERTIFICATES.to_vec(),
        Network::Decoys | Network::None => Vec::new(),
    };
    let time_zone = spec.is_service.then_some(&"/etc/localtime");
    let top_level = TOP_LEVEL.iter().filter(|path| !Path::new(path).is_symlink());
    let of_host = top_level.chain(SETTINGS).filter(|_| !spec.has_own_root());
    let system = of_host.chain(&network).chain(time_zone).chain(DEVICES);
    let system = system.filter(|path| Path::new(path).exists()).map(Mount::in_place);
    let mut personal = spec.mounts.clone();
    personal.sort_by(|left, right| left.target.cmp(&right.target));
    let system = system.map(|mount| Wanted { mount, is_personal: false });
    system.chain(personal.into_iter().map(|mount| Wanted { mount, is_personal: true })).collect()
}

/// What init has to know of the file system once it is built.
#[derive(Default)]
pub(super) struct Built {
    pub(super) disks: Disks,
    pub(super) hindrance: Option<Hindrance>,
}

/// The trees are attached only once the host's root is gone, so that no link in a hostile project
/// can steer a mount to the host.
pub(super) fn build_root(
    mut trees: Vec<Tree>,
    disk: Option<OwnedFd>,
    spec: &Spec,
) -> Result<Built> {
    let links: Vec<_> =
        TOP_LEVEL.iter().filter_map(|path| Some((path, fs::read_link(path).ok()?))).collect();
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("making mounts in a user namespace")?;
    mounting::mount_scratch(spec.limits)?;
    let built = lay_overlays(&mut trees, disk)?;

    let root = Path::new(STAGING).join("root");
    fs::create_dir(&root)?;
    let (system, mut personal) = trees.split_at(trees.len() - spec.mounts.len());
    if spec.has_own_root() {
        if let Some(cause @ (Hindrance::NoOverlay | Hindrance::OtherOwner)) = built.hindrance {
            bail!("the image cannot be the jail's root: {cause}");
        }
        mounting::attach(&personal[0].handle, &root)?;
        personal = &personal[1..];
    } else {
        mount::mount_bind(&root, &root)?;
    }
    // The kernel mounts a new /proc only while the old one is in view.
    mounting::mount_new("proc", &root.join("proc"), MountFlags::NODEV | MountFlags::NOEXEC, "")?;
    std::env::set_current_dir(&root)?;
    rustix::process::pivot_root(".", ".").context("changing the root")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;

    furnish(spec.network)?;
    system.iter().try_for_each(place)?;
    if !spec.has_own_root() {
        links.into_iter().try_for_each(|(path, target)| symlink(target, path))?;
        PRIVATE_IN_USR.iter().try_for_each(|path| cover_folder(Path::new(path)))?;
    }
    personal.iter().try_for_each(place)?;
    for path in READ_ONLY_IN_PROC.iter().map(Path::new).filter(|path| path.exists()) {
        let tree = mounting::detach(path)?;
        sys::restrict_tree(tree.as_fd(), libc::MOUNT_ATTR_RDONLY, None)?;
        mounting::attach(&tree, path)?;
    }
    let hidden = PRIVATE_IN_PROC.iter().map(PathBuf::from).chain(spec.hidden.iter().cloned());
    hidden
        .into_iter()
        .try_for_each(|path| hide(&path).with_context(|| format!("hiding {}", path.display())))?;
    Ok(built)
}

fn lay_overlays(trees: &mut [Tree], disk: Option<OwnedFd>) -> Result<Built> {
    let mut built = Built::default();
    let folder = disk.is_some().then(|| Path::new(STAGING).join("disk"));
    if let Some((disk, folder)) = disk.zip(folder.as_ref()) {
        fs::create_dir(folder)?;
        mounting::attach(&disk, folder)?;
        built.disks.on_host = Some(HostFolder::new(mounting::detach(folder)?)?);
    }
    for (index, tree) in trees.iter_mut().enumerate() {
        let hindrance = match tree.layer {
            Layer::None => None,
            Layer::Due => {
                let (handle, hindrance) =
                    overlay::in_jail(&tree.handle, &index.to_string(), folder.as_deref())?;
                tree.handle = handle;
                hindrance
            }
            Layer::Laid(hindrance) => {
                built.disks.in_memory.push(tree.handle.try_clone()?);
                hindrance
            }
        };
        built.hindrance = built.hindrance.or(hindrance);
    }
    Ok(built)
}

fn furnish(network: Network) -> Result<()> {
    for folder in ["/etc", "/tmp", "/var/tmp", "/run", "/dev/shm", HOME] {
        fs::create_dir_all(folder)?;
    }
    mounting::mount_new(
        "devpts",
        Path::new("/dev/pts"),
        MountFlags::NOEXEC,
        "newinstance,ptmxmode=666",
    )?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (descriptor, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("/proc/self/fd/{descriptor}"), format!("/dev/{name}"))?;
    }
    let users =
        format!("root:x:0:0:root:/root:/bin/sh\nmcp:x:{USER_ID}:{USER_ID}:mcp:{HOME}:/bin/sh\n");
    fs::write("/etc/passwd", users)?;
    fs::write("/etc/group", format!("root:x:0:\nmcp:x:{USER_ID}:\n"))?;
    fs::write("/etc/hostname", "jail\n")?;
    fs::write("/etc/machine-id", format!("{}\n", "1".repeat(32)))?;
    fs::write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")?;
    fs::write(EMPTY_FILE, "")?;
    if matches!(network, Network::Decoys | Network::Relayed | Network::Piped) {
        fs::write("/etc/hosts", "127.0.0.1 localhost jail\n::1 localhost\n")?;
        fs::write("/etc/resolv.conf", "nameserver 127.0.0.1\n")?;
    }
    Ok(())
}

const EMPTY_FILE: &str = "/run/empty";

fn place(tree: &Tree) -> Result<()> {
    let target = &tree.target;
    let is_folder = FileType::from_raw_mode(fstat(&tree.handle)?.st_mode).is_dir();
    let prepared = match target.parent() {
        _ if target.exists() => Ok(()),
        Some(parent) if !is_folder => {
            fs::create_dir_all(parent).and_then(|()| File::create(target).map(drop))
        }
        _ => fs::create_dir_all(target),
    };
    prepared
        .and_then(|()| mounting::attach(&tree.handle, target))
        .with_context(|| format!("mounting {}", target.display()))
}

fn cover_folder(path: &Path) -> Result<()> {
    if !path.is_dir() {
        return Ok(());
    }
    mounting::mount_new("tmpfs", path, MountFlags::NODEV, "mode=755,size=1m,nr_inodes=256")
}

fn hide(path: &Path) -> Result<()> {
    if path.is_dir() || !path.exists() {
        return cover_folder(path);
    }
    let mount = Mount { source: EMPTY_FILE.into(), target: path.into(), mode: MountMode::ReadOnly };
    trees::open(&[Wanted { mount, is_personal: false }])?.iter().try_for_each(place)
}
