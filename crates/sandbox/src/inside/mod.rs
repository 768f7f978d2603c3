//! Init: builds the jail around itself, step by step, and then serves it.

mod confine;
mod disks;
pub(crate) mod ids;
mod mounting;
mod mounts;
mod network;
mod overlay;
mod serve;
mod server;
mod service;
mod trees;
mod watchdog;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use rustix::fs::Mode;
use rustix::process::{Signal, WaitOptions, set_parent_process_death_signal, waitpid};
use rustix::thread::UnshareFlags;

use crate::channel::{self, Notice, Order};
use crate::{MountMode, Network, filter, sys};

/// Init opens this before it starts the server, for the probes to report.
pub(crate) const SELF_TEST_PATH: &str = "/etc/hostname";

pub(crate) fn init() -> Result<()> {
    let mut link = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let Order::Start(spec) = channel::receive(&mut link)? else { bail!("no jail was described") };
    let wanted = mounts::wanted(&spec);

    // Root has to open the trees while it is still root; anyone else can only do so afterwards.
    let opened_as_root = trees::open_as_root(&wanted, &spec)?;
    ids::leave_groups();
    let mut namespaces = UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWPID;
    namespaces |= UnshareFlags::NEWIPC | UnshareFlags::NEWUTS | UnshareFlags::NEWCGROUP;
    namespaces.set(UnshareFlags::NEWNET, spec.network != Network::Host);
    sys::unshare(namespaces).context("creating a user namespace")?;
    let needs_disk = opened_as_root.is_none()
        && spec.mounts.iter().any(|mount| mount.mode == MountMode::Overlay)
        && !overlay::memory_takes_marks();
    channel::send(&mut link, &Notice::Unshared { needs_disk })?;
    let Order::Proceed { disk } = channel::receive(&mut link)? else {
        bail!("the ids were not mapped")
    };
    let disk = disk.and_then(|folder| mounting::detach(&folder).ok());
    let trees = opened_as_root.map_or_else(|| trees::open(&wanted), Ok)?;
    ids::become_jail_user().context("becoming the jail's user")?;
    // A service's files are the user's, and as private as the user makes theirs.
    if !spec.is_service {
        rustix::process::umask(Mode::from_raw_mode(0o022));
    }

    // Only a child can be process 1. Should its parent die before it asks to follow, the closed
    // channel ends it instead.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if let Some(child) = sys::fork()? {
        drop((trees, disk));
        waitpid(Some(child), WaitOptions::empty())?;
        return Ok(());
    }
    set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::process::setsid()?;
    rustix::system::sethostname(b"jail").context("setting the host name")?;
    if spec.network == Network::Decoys {
        network::free_low_ports();
    }
    let built = mounts::build_root(trees, disk, &spec)?;
    let (mut listeners, mut relayed, mut piped) = (None, Vec::new(), Vec::new());
    match spec.network {
        Network::Decoys => network::for_decoys().map(|bound| listeners = Some(bound)),
        Network::Relayed => network::for_relay(&spec.destinations).map(|bound| relayed = bound),
        Network::Piped => network::for_pipes(&spec.piped_ports).map(|bound| piped = bound),
        Network::Host | Network::None => Ok(()),
    }
    .context("setting up the jail's network")?;
    ids::drop_privileges(spec.hard_limits()).context("dropping privileges")?;
    filter::install().context("installing the seccomp filter")?;
    if spec.is_service {
        filter::refuse_set_id().context("installing the seccomp filter")?;
        return service::serve(link, &spec, relayed);
    }
    serve::serve(link, *spec, built, listeners, piped)
}
