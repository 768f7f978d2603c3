//! PostgreSQL's simple and extended protocols.

use std::collections::HashMap;

use bytes::{BufMut, BytesMut};
use mcpgate_model::Backend;
use pgwire::messages::data::{
    DataRow, FieldDescription, NoData, ParameterDescription, RowDescription,
};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete};
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ErrorResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use pgwire::messages::{
    DecodeContext, Message, PgWireFrontendMessage as Frontend, ProtocolVersion,
    SslNegotiationMetaMessage as Negotiation,
};

use super::rows::{Cell, Row, TIME, parameters_of, row_of};
use super::sql_session::{Done, Refusal, SqlSession};
use super::{MAX_KEPT, Next, Protocol, text};
use crate::observe::Recorder;

const SETTINGS: [(&str, &str); 7] = [
    ("server_version", "16.4"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
];
/// [`TIME`], in microseconds since the year 2000.
const BINARY_TIME: i64 = 790_250_400_000_000;

#[derive(Clone, Default)]
struct Prepared {
    text: String,
    types: Vec<u32>,
    row: Row,
    values: Vec<String>,
    formats: Vec<i16>,
}

pub(in crate::decoy) struct Postgres {
    context: DecodeContext,
    session: SqlSession,
    /// Statements under `S` and portals under `P`, each by its name.
    prepared: HashMap<(u8, Option<String>), Prepared>,
    /// After an error in the extended protocol, all is passed over until the client catches up.
    is_skipping: bool,
}

impl Postgres {
    pub(in crate::decoy) fn new(recorder: &Recorder) -> Self {
        Self {
            context: DecodeContext::new(ProtocolVersion::PROTOCOL3_0),
            session: SqlSession::new(Backend::Postgres, recorder),
            prepared: HashMap::new(),
            is_skipping: false,
        }
    }

    fn ready(&mut self, output: &mut BytesMut) -> Option<()> {
        self.is_skipping = false;
        let status = match self.session.is_in_transaction {
            true => TransactionStatus::Transaction,
            false => TransactionStatus::Idle,
        };
        send(ReadyForQuery::new(status), output)
    }

    /// A portal has been described already, if its client wanted that.
    fn run(&mut self, portal: &Prepared, is_simple: bool, output: &mut BytesMut) -> Option<()> {
        self.session.record(&portal.text, portal.values.clone());
        let outcomes = self.session.run(&portal.text, is_simple);
        if outcomes.is_empty() {
            send(EmptyQueryResponse::new(), output)?;
        }
        for outcome in outcomes {
            let Done { verb, row, is_empty } = match outcome {
                Ok(done) => done,
                Err(refusal) => return self.refuse(&refusal, output),
            };
            if is_simple && !row.is_empty() {
                describe(&row, &[], output)?;
            }
            if !row.is_empty() && !is_empty {
                send(data(&row, &portal.formats), output)?;
            }
            let tag = match verb.as_str() {
                "INSERT" => "INSERT 0 1".to_owned(),
                "UPDATE" | "DELETE" => format!("{verb} 1"),
                _ if row.is_empty() => verb,
                _ => format!("SELECT {}", u8::from(!is_empty)),
            };
            send(CommandComplete::new(tag), output)?;
        }
        Some(())
    }

    fn refuse(&mut self, refusal: &Refusal, output: &mut BytesMut) -> Option<()> {
        self.is_skipping = true;
        let (code, message) = match refusal {
            Refusal::Syntax => ("42601", "the statement is malformed, or is not the only one"),
            Refusal::ReadOnly => ("25006", "cannot execute a write in a read-only transaction"),
        };
        let fields = [(b'S', "ERROR"), (b'V', "ERROR"), (b'C', code), (b'M', message)];
        send(ErrorResponse::new(fields.map(|(key, it)| (key, it.to_owned())).into()), output)
    }

    fn answer(&mut self, message: Frontend, output: &mut BytesMut) -> Option<()> {
        match message {
            Frontend::Startup(startup) => {
                self.context.awaiting_frontend_startup = false;
                let settings = format!("{:?}", startup.parameters).replace(['"', ' '], "");
                let is_on = |it: &str| {
                    it.get(1..).is_some_and(|it| it.starts_with(['t', '1']) || it.starts_with("on"))
                };
                self.session.is_read_only = settings.split("_read_only").skip(1).any(is_on);
                send(Authentication::Ok, output)?;
                for (name, value) in SETTINGS {
                    send(ParameterStatus::new(name.into(), value.into()), output)?;
                }
                send(BackendKeyData::new(1, SecretKey::I32(1)), output)?;
                self.ready(output)
            }
            Frontend::Sync(_) => self.ready(output),
            Frontend::Terminate(_) | Frontend::CancelRequest(_) => None,
            _ if self.is_skipping => Some(()),
            Frontend::Query(query) => {
                self.run(&Prepared { text: query.query, ..Prepared::default() }, true, output)?;
                self.ready(output)
            }
            Frontend::Parse(parse) => {
                let statement = match self.session.read(&parse.query, false) {
                    Ok(mut all) => all.pop().unwrap_or_default(),
                    Err(refusal) => return self.refuse(&refusal, output),
                };
                let given = |at: usize| parse.type_oids.get(at).copied().filter(|it| *it != 0);
                let cells = parameters_of(&statement).into_iter().enumerate();
                let types = cells.map(|(at, cell)| given(at).unwrap_or(type_of(cell))).collect();
                let (text, row) = (parse.query, row_of(&statement));
                self.keep(
                    (b'S', parse.name),
                    Prepared { text, types, row, ..Prepared::default() },
                )?;
                send(ParseComplete::new(), output)
            }
            Frontend::Bind(bind) => {
                let statement = self.prepared.get(&(b'S', bind.statement_name))?.clone();
                let values = bind.parameters.iter().flatten().map(|it| text(it)).collect();
                let formats = bind.result_column_format_codes;
                self.keep((b'P', bind.portal_name), Prepared { values, formats, ..statement })?;
                send(BindComplete::new(), output)
            }
            Frontend::Describe(asked) => {
                let prepared = self.prepared.get(&(asked.target_type, asked.name))?;
                if asked.target_type == b'S' {
                    send(ParameterDescription::new(prepared.types.clone()), output)?;
                }
                describe(&prepared.row, &prepared.formats, output)
            }
            Frontend::Execute(execute) => {
                self.run(&self.prepared.get(&(b'P', execute.name))?.clone(), false, output)
            }
            Frontend::Close(close) => {
                self.prepared.remove(&(close.target_type, close.name));
                send(CloseComplete::new(), output)
            }
            _ => Some(()),
        }
    }

    fn keep(&mut self, key: (u8, Option<String>), prepared: Prepared) -> Option<()> {
        self.prepared.insert(key, prepared);
        (self.prepared.len() <= MAX_KEPT).then_some(())
    }
}

impl Protocol for Postgres {
    fn step(&mut self, input: &mut BytesMut, output: &mut BytesMut) -> Option<Next> {
        // The crate panics on some messages that are shorter than they say.
        let decode = std::panic::AssertUnwindSafe(|| Frontend::decode(input, &self.context));
        match std::panic::catch_unwind(decode).ok()?.ok()? {
            None => return Some(Next::Wait),
            Some(Frontend::SslNegotiation(Negotiation::PostgresGss(_))) => output.put_u8(b'N'),
            Some(Frontend::SslNegotiation(Negotiation::PostgresSsl(_))) => {
                output.put_u8(b'S');
                return Some(Next::StartTls);
            }
            Some(Frontend::SslNegotiation(_)) => self.context.awaiting_frontend_ssl = false,
            Some(message) => self.answer(message, output)?,
        }
        Some(Next::GoOn)
    }
}

fn send(message: impl Message, output: &mut BytesMut) -> Option<()> {
    message.encode(output).ok()
}

fn type_of(cell: Cell) -> u32 {
    match cell {
        Cell::Flag => 16,
        Cell::Number => 23,
        Cell::Text(_) => 25,
        Cell::Time => 1114,
    }
}

/// One format stands for all columns. 0 is text.
fn format_at(formats: &[i16], column: usize) -> i16 {
    formats.get(column).or(formats.first()).copied().unwrap_or(0)
}

fn describe(row: &Row, formats: &[i16], output: &mut BytesMut) -> Option<()> {
    if row.is_empty() {
        return send(NoData::new(), output);
    }
    let fields = row.iter().enumerate().map(|(at, (name, cell))| {
        FieldDescription::new(name.clone(), 0, 0, type_of(*cell), -1, -1, format_at(formats, at))
    });
    send(RowDescription::new(fields.collect()), output)
}

fn data(row: &Row, formats: &[i16]) -> DataRow {
    let mut data = BytesMut::new();
    for (at, (_, cell)) in row.iter().enumerate() {
        let bytes: &[u8] = match (cell, format_at(formats, at)) {
            (Cell::Text(text), _) => text.as_bytes(),
            (Cell::Number, 0) => b"1",
            (Cell::Flag, 0) => b"t",
            (Cell::Time, 0) => TIME.as_bytes(),
            (Cell::Number, _) => &1i32.to_be_bytes(),
            (Cell::Flag, _) => &[1],
            (Cell::Time, _) => &BINARY_TIME.to_be_bytes(),
        };
        data.put_i32(bytes.len() as i32);
        data.put_slice(bytes);
    }
    DataRow::new(data, row.len() as i16)
}
