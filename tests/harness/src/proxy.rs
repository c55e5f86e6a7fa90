//! A proxy in front of the real API server, for the faults that the server cannot be made to produce.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::json;

use crate::http::{Client, Request};
use crate::plane::{ADMIN_TOKEN, Plane};
use crate::process::free_port;

#[derive(Clone, Debug)]
pub enum Fault {
    None,
    /// Answers with this status and header line, and an HTML body as a load balancer would.
    Status(u16, &'static str),
    /// Passes on this many bytes of the body, and then says nothing.
    Stall(usize),
    /// Passes on this many bytes of the body, and then ends it as if it were whole.
    Truncate(usize),
    /// Passes on this many bytes of the body every 100 ms.
    Trickle(usize),
    /// Asks for JSON, and replaces text in the answer.
    Replace(&'static str, &'static str),
    Date(&'static str),
    /// Waits this many milliseconds before it passes the request on.
    Delay(u64),
}

type Rule = Arc<dyn Fn(&Request) -> Fault + Send + Sync>;

struct Shared {
    upstream: (Client, String),
    rule: RwLock<Rule>,
    requests: Mutex<Vec<Request>>,
    /// Each with a flag that makes it a black hole.
    connections: Mutex<Vec<(TcpStream, Arc<AtomicBool>)>>,
    listening: AtomicBool,
}

pub struct Proxy {
    pub url: String,
    /// For the administrator.
    pub kubeconfig: PathBuf,
    port: u16,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.url.contains("watch=true")
    }

    /// A list of all pods, or a page of one.
    pub fn is_pod_list(&self) -> bool {
        self.url.starts_with("/api/v1/pods?") && !self.is_watch()
    }
}

impl Proxy {
    pub fn start(plane: &Plane) -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let shared = Arc::new(Shared {
            upstream: (plane.client.clone(), plane.url.clone()),
            rule: RwLock::new(Arc::new(|_| Fault::None)),
            requests: Mutex::default(),
            connections: Mutex::default(),
            listening: false.into(),
        });
        let mut proxy = Self {
            kubeconfig: plane.kubeconfig_for(&url, json!({"token": ADMIN_TOKEN})),
            url,
            port,
            shared,
            acceptor: None,
        };
        proxy.listen();
        proxy
    }

    /// Applies to new requests. The rule may block, or change the cluster, before the request is passed on.
    pub fn set(&self, rule: impl Fn(&Request) -> Fault + Send + Sync + 'static) {
        *self.shared.rule.write().unwrap() = Arc::new(rule);
    }

    pub fn heal(&self) {
        self.set(|_| Fault::None);
    }

    pub fn requests(&self, filter: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.shared.requests.lock().unwrap().iter().filter(|request| filter(request)).cloned().collect()
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        self.shared.connections.lock().unwrap().drain(..).for_each(|(socket, _)| drop(socket.shutdown(Shutdown::Both)));
    }

    /// Every open connection goes silent for good, without a reset.
    pub fn black_hole(&self) {
        self.shared.connections.lock().unwrap().iter().for_each(|(_, silent)| silent.store(true, Ordering::SeqCst));
    }

    /// Closes the port, so that connections are refused until [`Self::listen`].
    pub fn refuse(&mut self) {
        self.shared.listening.store(false, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        self.acceptor.take().map(JoinHandle::join);
        self.cut();
    }

    pub fn listen(&mut self) {
        // A child that another test has just forked still holds the last listener.
        let listener = crate::wait::until(|| TcpListener::bind(("127.0.0.1", self.port)), Result::is_ok).unwrap();
        let shared = self.shared.clone();
        shared.listening.store(true, Ordering::SeqCst);
        self.acceptor = Some(std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| shared.listening.load(Ordering::SeqCst)) {
                let (shared, silent) = (shared.clone(), Arc::<AtomicBool>::default());
                shared.connections.lock().unwrap().push((socket.try_clone().unwrap(), silent.clone()));
                std::thread::spawn(move || shared.serve(Downstream { socket, silent }));
            }
        }));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
    }
}

struct Downstream {
    socket: TcpStream,
    silent: Arc<AtomicBool>,
}

impl Downstream {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.silent.load(Ordering::SeqCst) { Ok(()) } else { self.socket.write_all(bytes) }
    }

    fn chunk(&mut self, data: &[u8]) -> io::Result<()> {
        self.send(&[format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat())
    }
}

impl Shared {
    fn serve(&self, mut client: Downstream) {
        let _ = client.socket.set_nodelay(true);
        let mut reader = BufReader::new(client.socket.try_clone().unwrap());
        while Request::read(&mut reader).is_some_and(|request| self.answer(request, &mut client).is_ok()) {}
        let _ = client.socket.shutdown(Shutdown::Both);
    }

    fn answer(&self, mut request: Request, client: &mut Downstream) -> io::Result<()> {
        self.requests.lock().unwrap().push(request.clone());
        let rule = self.rule.read().unwrap().clone();
        let fault = rule(&request);
        if let Fault::Status(code, header) = fault {
            return client
                .send(format!("HTTP/1.1 {code} Fault\r\n{header}\r\ncontent-length: 6\r\n\r\n<html>").as_bytes());
        }
        if let Fault::Delay(millis) = fault {
            std::thread::sleep(Duration::from_millis(millis));
        }
        if let Fault::Replace(..) = fault {
            request.headers.insert("accept".into(), "application/json".into());
        }
        request
            .headers
            .retain(|name, _| ["accept", "authorization", "content-type", "user-agent"].contains(&name.as_str()));
        let headers: Vec<(&str, &str)> = request.headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        let (upstream, base) = &self.upstream;
        let response = upstream.open(&request.method, &format!("{base}{}", request.url), &headers, &request.body);
        let (head, body) = response.ok_or(io::ErrorKind::ConnectionRefused)?.into_parts();
        let header = |name: &str| head.headers.get(name).map_or("", |value| value.to_str().unwrap());
        let (kind, date) = (header("content-type"), if let Fault::Date(date) = fault { date } else { header("date") });
        let status = head.status;
        client.send(
            format!("HTTP/1.1 {status}\r\ncontent-type: {kind}\r\ndate: {date}\r\ntransfer-encoding: chunked\r\n\r\n")
                .as_bytes(),
        )?;

        let limit = if let Fault::Stall(bytes) | Fault::Truncate(bytes) = fault { bytes as u64 } else { u64::MAX };
        let mut body = BufReader::with_capacity(64 << 10, body.into_reader().take(limit));
        if let Fault::Replace(from, to) = fault {
            io::BufRead::lines(body).try_for_each(|line| client.chunk((line?.replace(from, to) + "\n").as_bytes()))?;
        } else {
            let (size, pause) = if let Fault::Trickle(bytes) = fault { (bytes, 100) } else { (64 << 10, 0) };
            let mut buffer = vec![0; size];
            while let read @ 1.. = body.read(&mut buffer)? {
                client.chunk(&buffer[..read])?;
                std::thread::sleep(Duration::from_millis(pause));
            }
        }
        if let Fault::Stall(_) = fault { Ok(()) } else { client.chunk(&[]) }
    }
}
