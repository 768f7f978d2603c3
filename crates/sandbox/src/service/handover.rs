//! Passes descriptors over the channel. They follow a service's `Notice::Ready`: its input, output
//! and log and, on a relayed network, the resolver's socket and a listener for each port.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

const SPACE: usize = rustix::cmsg_space!(ScmRights(1));

/// Each travels on one byte, and a byte without one ends the list.
pub(crate) fn send(link: impl AsFd, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    for descriptor in descriptors.iter().map(Some).chain([None]) {
        let carried = descriptor.map(|descriptor| [descriptor.as_fd()]);
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if let Some(carried) = &carried {
            control.push(SendAncillaryMessage::ScmRights(carried));
        }
        let byte = [u8::from(carried.is_some())];
        retry_on_intr(|| {
            sendmsg(&link, &[IoSlice::new(&byte)], &mut control, SendFlags::NOSIGNAL)
        })?;
    }
    Ok(())
}

pub(crate) fn receive(link: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut descriptors = Vec::new();
    loop {
        let (mut byte, mut space) = ([1], [MaybeUninit::uninit(); SPACE]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        retry_on_intr(|| {
            recvmsg(&link, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(carried)) => descriptors.extend(carried),
            _ if byte == [0] => return Ok(descriptors),
            _ => return Err(io::Error::other("a descriptor of the server's did not arrive")),
        }
    }
}
