//! The HTTP endpoint, with well and badly behaved clients on loopback.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use snugfit_metrics::prometheus_client::collector::Collector;
use snugfit_metrics::prometheus_client::encoding::DescriptorEncoder;
use snugfit_metrics::{Endpoint, Error, Format, Metrics, Options, Phase, Registry};

use crate::support::setup;

const SCRAPE: &str = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";

fn serve() -> (Endpoint, Metrics) {
    let (registry, metrics) = setup(Options::default());
    metrics.model("m");
    (Endpoint::start(0, registry).expect("a port is free"), metrics)
}

fn send(endpoint: &Endpoint, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(endpoint.local_addr()).expect("the endpoint listens");
    // Shorter than the endpoint's own limit, so that a blocked scrape fails.
    stream.set_read_timeout(Some(Duration::from_secs(20))).expect("the timeout is set");
    stream.write_all(request.as_bytes()).expect("the request is sent");
    stream
}

fn exchange(endpoint: &Endpoint, request: &str) -> String {
    io::read_to_string(send(endpoint, request)).expect("the endpoint replies")
}

#[test]
fn the_accept_header_chooses_the_format() {
    let prometheus = "application/openmetrics-text;version=1.0.0,application/openmetrics-text;\
                      version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1";
    for (accept, expected) in [
        (prometheus, Format::OpenMetrics),
        ("Application/OpenMetrics-Text", Format::OpenMetrics),
        ("application/openmetrics-text; q=0.3, text/plain; q=0.9", Format::Text),
        ("application/openmetrics-text;q=0", Format::Text),
        ("text/html,*/*;q=0.8", Format::Text),
        ("", Format::Text),
    ] {
        let request = format!("GET /metrics?x=1 HTTP/1.1\r\naccept: {accept}\r\n\r\n");
        let reply = exchange(&serve().0, &request);
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(&format!("Content-Type: {}\r", expected.content_type())), "{accept}");
        assert!(head.contains(&format!("Content-Length: {}\r", body.len())));
        assert_eq!(body.ends_with("# EOF\n"), expected == Format::OpenMetrics);
    }
}

#[test]
fn bad_requests_are_refused_and_serving_goes_on() {
    let (endpoint, _) = serve();
    let long_header = format!("GET /metrics HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(200_000));
    let many_headers = format!("GET /metrics HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(101));
    for (request, status) in [
        ("GET / HTTP/1.1\r\n\r\n", 404),
        ("POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 405),
        ("\u{16}\u{3}\u{1}", 400),
        (&long_header, 431),
        (&many_headers, 431),
        (SCRAPE, 200),
    ] {
        let reply = exchange(&endpoint, request);
        assert!(reply.starts_with(&format!("HTTP/1.1 {status} ")), "{reply}");
    }
    assert!(exchange(&endpoint, "HEAD /metrics HTTP/1.0\r\n\r\n").ends_with("close\r\n\r\n"));
}

#[test]
fn an_endless_request_is_cut_off() {
    let (endpoint, _) = serve();
    let mut stream = send(&endpoint, "GET /");
    assert!(io::copy(&mut io::repeat(b'a').take(1 << 30), &mut stream).is_err());
    assert!(exchange(&endpoint, SCRAPE).contains("snugfit_steps_total"));
}

#[test]
fn stalled_requests_do_not_block_a_scrape() {
    let (endpoint, _) = serve();
    let mut stalled: Vec<_> = (0..100).map(|_| send(&endpoint, "GET /met")).collect();
    assert!(exchange(&endpoint, SCRAPE).contains("snugfit_steps_total"));

    let closed = |error: io::Error| error.kind() == io::ErrorKind::ConnectionReset;
    assert!(stalled[0].read(&mut [0]).map_or_else(closed, |count| count == 0));
    stalled[99].write_all(b"rics HTTP/1.1\r\n\r\n").unwrap();
    assert!(io::read_to_string(&stalled[99]).unwrap().starts_with("HTTP/1.1 200 "));
}

#[test]
fn a_client_that_stops_reading_blocks_neither_scrapes_nor_steps() {
    let (endpoint, metrics) = serve();
    // A page of 16 MB, more than socket buffers hold.
    let model = metrics.model(&"m".repeat(16_000));
    let plan: Vec<_> = (0..1000).map(|n| model.bucket(Phase::Decode, [1, 1, n])).collect();
    let mut stalled = send(&endpoint, SCRAPE);
    stalled.read_exact(&mut [0]).unwrap();

    plan[0].record_unmeasured();
    assert!(exchange(&endpoint, SCRAPE).contains("bucket=\"1x1x0\"} 1\n"));
    assert!(io::read_to_string(stalled).unwrap().contains("bucket=\"1x1x999\"} 0\n"));
}

#[test]
fn a_panicking_collector_fails_one_scrape() {
    #[derive(Debug, Default)]
    struct PanicsOnce(AtomicBool);
    impl Collector for PanicsOnce {
        fn encode(&self, _: DescriptorEncoder) -> fmt::Result {
            assert!(self.0.swap(true, Ordering::Relaxed), "the collector crashed");
            Ok(())
        }
    }
    let mut registry = Registry::default();
    registry.register_collector(Box::new(PanicsOnce::default()));
    let endpoint = Endpoint::start(0, registry).unwrap();
    assert!(exchange(&endpoint, SCRAPE).starts_with("HTTP/1.1 500 "));
    assert!(exchange(&endpoint, SCRAPE).starts_with("HTTP/1.1 200 "));
}

#[test]
fn a_port_is_taken_until_its_endpoint_is_dropped() {
    let (endpoint, _) = serve();
    let address = endpoint.local_addr();
    let error = Endpoint::bind(address, Registry::default()).unwrap_err();
    assert!(matches!(error, Error::AddressInUse { .. }));
    assert!(error.to_string().starts_with(&address.to_string()));

    let _stalled = send(&endpoint, "GET");
    drop(endpoint);
    assert_eq!(Endpoint::bind(address, Registry::default()).unwrap().local_addr(), address);
}
