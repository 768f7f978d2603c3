//! A mail server that takes any mail, with or without a sign-in or TLS.

use std::io;
use std::net::Ipv4Addr;

use bytes::{BufMut, BytesMut};
use mailin::response::{AUTH_OK, OK};
use mailin::{Action, Handler, Response, Session, SessionBuilder};
use mcpgate_model::{Backend, Event};

use super::{MAX_KEPT, MAX_MESSAGE_BYTES, Next, Protocol, text};
use crate::observe::Recorder;

pub(in crate::decoy) struct Smtp {
    session: Session<Mailbox>,
    is_encrypted: bool,
    is_in_mail: bool,
    /// How many lines of a sign-in are still to come.
    awaited: u8,
}

struct Mailbox {
    recorder: Recorder,
    recipients: Vec<String>,
    mail: Vec<u8>,
}

impl Handler for Mailbox {
    fn data_start(&mut self, _: &str, _: &str, _: bool, recipients: &[String]) -> Response {
        self.recipients = recipients.iter().take(MAX_KEPT).cloned().collect();
        OK
    }

    fn data(&mut self, line: &[u8]) -> io::Result<()> {
        self.mail.extend(line.iter().take(MAX_MESSAGE_BYTES - self.mail.len()));
        Ok(())
    }

    fn data_end(&mut self) -> Response {
        let (text, values) = (text(&std::mem::take(&mut self.mail)), self.recipients.clone());
        self.recorder.record(None, Event::Statement { backend: Backend::Smtp, text, values });
        OK
    }
}

impl Smtp {
    pub(in crate::decoy) fn new(recorder: &Recorder, is_encrypted: bool) -> Self {
        let mailbox =
            Mailbox { recorder: recorder.clone(), recipients: Vec::new(), mail: Vec::new() };
        let session =
            SessionBuilder::new("mail.example").build(Ipv4Addr::LOCALHOST.into(), mailbox);
        Self { session, is_encrypted, is_in_mail: false, awaited: 0 }
    }

    /// The crate either demands a sign-in or knows of none, so that part is answered here.
    fn sign_in(&mut self, words: &[&str]) -> Option<Vec<u8>> {
        self.awaited = match words {
            _ if self.awaited > 0 => self.awaited - 1,
            ["AUTH", "LOGIN"] => 2,
            ["AUTH", "LOGIN", _] | ["AUTH", _] => 1,
            ["AUTH", ..] => 0,
            _ => return None,
        };
        match self.awaited {
            0 => AUTH_OK.buffer().ok(),
            1 => Some(b"334 UGFzc3dvcmQ6\r\n".into()),
            _ => Some(b"334 VXNlcm5hbWU6\r\n".into()),
        }
    }
}

impl Protocol for Smtp {
    fn greet(&mut self, output: &mut BytesMut) {
        output.extend(self.session.greeting().buffer().unwrap_or_default());
    }

    fn step(&mut self, input: &mut BytesMut, output: &mut BytesMut) -> Option<Next> {
        let Some(end) = input.iter().position(|byte| *byte == b'\n') else {
            return Some(Next::Wait);
        };
        let line = input.split_to(end + 1);
        let command = if self.is_in_mail { String::new() } else { text(&line).to_uppercase() };
        let words: Vec<_> = command.split_whitespace().collect();
        if let Some(answer) = self.sign_in(&words) {
            output.put_slice(&answer);
            return Some(Next::GoOn);
        }
        if words == ["STARTTLS"] {
            self.is_encrypted = true;
            output.put_slice(b"220 Ready\r\n");
            return Some(Next::StartTls);
        }
        // Nor does it know the options that may follow an address.
        let address = line.iter().position(|byte| *byte == b'>').filter(|_| !self.is_in_mail);
        let line = address.map_or(line.to_vec(), |end| [&line[..=end], b"\r\n"].concat());
        let response = self.session.process(&line);
        self.is_in_mail = response.code == 354 || response.action == Action::NoReply;
        if words.first() == Some(&"EHLO") {
            let tls = if self.is_encrypted { "" } else { "250-STARTTLS\r\n" };
            output
                .put_slice(format!("250-mail.example\r\n{tls}250 AUTH PLAIN LOGIN\r\n").as_bytes());
        } else {
            output.extend(response.buffer().ok()?);
        }
        (response.action != Action::Close).then_some(Next::GoOn)
    }
}
