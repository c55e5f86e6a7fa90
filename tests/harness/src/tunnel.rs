//! A control plane whose connections to pods and kubelets go through a tunnel, as with Konnectivity.
//!
//! The API server refuses to proxy to a loopback address, and must dial no other, so the tunnel decides where each leads.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use serde_json::json;

use crate::http::Request;
use crate::plane::Plane;
use crate::servers::Programs;

const SOCKET: &str = "tunnel";

/// Returns the API server's flag.
pub(crate) fn configure(dir: &Path) -> String {
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": dir.join(SOCKET)}}});
    let config = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    std::fs::write(dir.join("egress.json"), config.to_string()).unwrap();
    "--egress-selector-config-file=egress.json".into()
}

pub fn plane(dial: impl Fn(&str) -> io::Result<TcpStream> + Send + Sync + 'static) -> Plane {
    let plane = Plane::start_new(Programs { tunnel: true, ..Programs::default() });
    serve(&plane, dial);
    plane
}

/// `dial` gets the `host:port` that the API server wants.
pub fn serve(plane: &Plane, dial: impl Fn(&str) -> io::Result<TcpStream> + Send + Sync + 'static) {
    let (listener, dial) = (UnixListener::bind(plane.directory().join(SOCKET)).unwrap(), Arc::new(dial));
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let dial = dial.clone();
            thread::spawn(move || relay(&client, &*dial));
        }
    });
}

fn relay(mut client: &UnixStream, dial: &impl Fn(&str) -> io::Result<TcpStream>) -> io::Result<()> {
    let mut from_client = BufReader::new(client);
    let server = dial(&Request::read(&mut from_client).ok_or(io::ErrorKind::InvalidData)?.url)?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut from_client, &mut &server);
            server.shutdown(Shutdown::Both)
        });
        let _ = io::copy(&mut &server, &mut client);
        client.shutdown(Shutdown::Both)
    })
}
