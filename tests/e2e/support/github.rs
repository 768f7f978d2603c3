//! A stand-in for the parts of GitHub's REST API that the action calls.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

pub(crate) const REPOSITORY: &str = "octo/servers";
pub(crate) const PULL: u64 = 7;
pub(crate) const JOB_TOKEN: &str = "planted-token-of-the-job";
/// It can only read.
pub(crate) const FORK_TOKEN: &str = "planted-token-of-a-fork";
/// It writes as the person `maintainer`.
pub(crate) const PERSONAL_TOKEN: &str = "planted-token-of-a-person";
/// As on GitHub Enterprise Server.
const PREFIX: &str = "/api/v3";

pub(crate) struct Github {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) comments: Vec<Comment>,
    /// Each request's body, with its `sarif` unpacked.
    pub(crate) uploads: Vec<Value>,
    /// Each as `METHOD PATH`.
    pub(crate) requests: Vec<String>,
    pub(crate) trouble: Option<Trouble>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Comment {
    pub(crate) author: String,
    pub(crate) body: String,
}

#[derive(Clone)]
pub(crate) enum Trouble {
    /// The answer to every request: a status, header lines and a body.
    Answer(u16, String, String),
    Hang,
    HangUp,
    /// The next comment is stored, but its writer gets a 502.
    LostAnswer,
    ProcessingFails,
}

struct Request {
    method: String,
    path: String,
    token: String,
    body: Value,
}

impl Github {
    pub(crate) fn new() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub(crate) fn on(listener: TcpListener) -> Self {
        let url = format!("http://{}{PREFIX}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        Self { url, state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    #[track_caller]
    pub(crate) fn only_comment(&self) -> String {
        let comments = self.state().comments.clone();
        let [comment] = &comments[..] else { panic!("expected one comment: {comments:#?}") };
        comment.body.clone()
    }

    #[track_caller]
    pub(crate) fn last_upload(&self) -> Value {
        self.state().uploads.last().expect("something was uploaded").clone()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let request = Request::read(&stream)?;
    let mut state = state.lock().unwrap();
    state.requests.push(format!("{} {}", request.method, request.path));
    let (status, headers, body) = match state.trouble.clone() {
        Some(Trouble::Answer(status, headers, body)) => (status, headers, body),
        Some(Trouble::HangUp) => return Ok(()),
        Some(Trouble::Hang) => {
            drop(state);
            return io::copy(&mut stream, &mut io::sink()).map(drop);
        }
        _ => {
            let (status, body) = state.answer(&request);
            (status, String::new(), body.to_string())
        }
    };
    let framing = format!("connection: close\r\ncontent-length: {}\r\n", body.len());
    write!(stream, "HTTP/1.1 {status} -\r\n{headers}{framing}\r\n{body}")
}

impl Request {
    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let lines = (&mut reader).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |start| head.iter().find_map(|line| line.strip_prefix(start)).unwrap_or("");
        let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ');
        Ok(Self {
            method: words.next().unwrap().to_owned(),
            path: words.next().unwrap().to_owned(),
            token: header("authorization: Bearer ").to_owned(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    fn number(&self, name: &str) -> Option<usize> {
        let mut pairs = self.path.split(['?', '&']).filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| *key == name)?.1.parse().ok()
    }
}

fn refusal(status: u16, message: &str) -> (u16, Value) {
    (status, json!({ "message": message }))
}

impl State {
    fn answer(&mut self, request: &Request) -> (u16, Value) {
        let (method, token) = (request.method.as_str(), request.token.as_str());
        let author = match token {
            PERSONAL_TOKEN => "maintainer",
            JOB_TOKEN | FORK_TOKEN => "github-actions[bot]",
            _ => return refusal(401, "Bad credentials"),
        };
        let path = request.path.split('?').next().unwrap();
        let is_about_user = path == format!("{PREFIX}/user");
        if is_about_user && token == PERSONAL_TOKEN {
            return (200, json!({ "login": author }));
        }
        if is_about_user || token == FORK_TOKEN && method != "GET" {
            return refusal(403, "Resource not accessible by integration");
        }
        let route = path.strip_prefix(&format!("{PREFIX}/repos/{REPOSITORY}/")).unwrap_or("");
        let text = request.body["body"].as_str().unwrap_or_default().to_owned();
        if text.chars().count() > 65_536 {
            return refusal(422, "Body is too long");
        }
        let is_thread = route == format!("issues/{PULL}/comments");
        match (method, &route.split('/').collect::<Vec<_>>()[..]) {
            ("GET", _) if is_thread => (200, self.page(request)),
            ("POST", _) if is_thread => {
                self.comments.push(Comment { author: author.into(), body: text });
                match self.trouble.take_if(|trouble| matches!(trouble, Trouble::LostAnswer)) {
                    Some(_) => refusal(502, "Bad Gateway"),
                    None => (201, json!({ "id": self.comments.len() })),
                }
            }
            // As on GitHub, a token that can write may edit anybody's comment.
            ("PATCH", ["issues", "comments", id]) => {
                self.comments[id.parse::<usize>().unwrap() - 1].body = text;
                (200, json!({}))
            }
            ("POST", ["code-scanning", "sarifs"]) => {
                self.uploads.push(unpacked(request.body.clone()));
                (202, json!({ "id": "upload-1" }))
            }
            ("GET", ["code-scanning", "sarifs", "upload-1"]) => (200, self.processing()),
            _ => refusal(404, "Not Found"),
        }
    }

    fn page(&self, request: &Request) -> Value {
        let size = request.number("per_page").unwrap_or(30).min(100);
        let earlier = (request.number("page").unwrap_or(1) - 1) * size;
        let listed = |(id, Comment { author, body }): (u64, &Comment)| {
            let kind = if author.ends_with("[bot]") { "Bot" } else { "User" };
            json!({ "id": id, "body": body, "user": { "login": author, "type": kind } })
        };
        (1..).zip(&self.comments).skip(earlier).take(size).map(listed).collect()
    }

    fn processing(&self) -> Value {
        let polls = self.requests.iter().filter(|request| request.ends_with("upload-1")).count();
        match self.trouble {
            Some(Trouble::ProcessingFails) if polls == 1 => {
                json!({ "processing_status": "pending" })
            }
            Some(Trouble::ProcessingFails) => {
                json!({ "processing_status": "failed", "errors": ["a location is not valid"] })
            }
            _ => json!({ "processing_status": "complete" }),
        }
    }
}

fn unpacked(mut upload: Value) -> Value {
    let gzipped = STANDARD.decode(upload["sarif"].as_str().unwrap()).unwrap();
    upload["sarif"] = serde_json::from_reader(GzDecoder::new(&gzipped[..])).unwrap();
    upload
}
