//! A resolver for which every name exists.

use std::net::Ipv4Addr;

use mcpgate_model::Event;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;

use crate::observe::Recorder;
use crate::world::{LOOPBACK_HOST, PUBLIC_ADDRESS};

pub(super) async fn serve(socket: UdpSocket, recorder: Recorder) {
    let mut buffer = [0; 4096];
    while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
        if let Some(reply) = answer(&buffer[..length], &recorder) {
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

fn answer(query: &[u8], recorder: &Recorder) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?;
    let name = question.qname.to_string();
    let is_inward = name.to_ascii_lowercase().ends_with(LOOPBACK_HOST);
    let address = if is_inward { Ipv4Addr::LOCALHOST } else { PUBLIC_ADDRESS };
    recorder.record(None, Event::Dns { name });

    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    if question.qtype == QTYPE::TYPE(TYPE::A) {
        reply.answers.push(ResourceRecord::new(
            question.qname.clone(),
            CLASS::IN,
            60,
            RData::A(address.into()),
        ));
    }
    reply.build_bytes_vec().ok()
}
