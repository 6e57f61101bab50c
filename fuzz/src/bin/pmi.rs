//! The PMI server answers each request with one line that its client can read.
#![no_main]

use shrimpi_pmi::{Lines, Outcome, Server};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut lines, mut server) = (Lines::default(), Server::new(4));
    for piece in shrimpi_fuzz::stream(input).1 {
        let Ok(requests) = lines.feed(piece) else { return };
        for request in requests {
            match server.handle(&request, 0) {
                Ok(Outcome::Reply(line) | Outcome::Init(line) | Outcome::Finalize(line)) => {
                    assert_eq!(Lines::default().feed(line.as_bytes()).unwrap().len(), 1);
                }
                Ok(Outcome::Barrier) => {
                    let news = server.take_news();
                    server.learn(news).unwrap();
                }
                Ok(Outcome::LostPeer | Outcome::Abort(_)) => {}
                Err(error) => assert!(!error.to_string().contains('\n')),
            }
        }
    }
});
