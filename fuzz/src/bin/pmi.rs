//! The PMI server answers each request with one line that its client can read.
#![no_main]

use shrimpi_pmi::{Lines, Server};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut lines, mut server) = (Lines::default(), Server::new(4));
    for piece in shrimpi_fuzz::stream(input).1 {
        let Ok(requests) = lines.feed(piece) else { return };
        for request in requests {
            if request.command() == "barrier_in" {
                server.take_news().into_iter().for_each(|(key, value)| server.learn(&key, value).unwrap());
            }
            match server.handle(&request, 0) {
                Ok(line) => assert_eq!(Lines::default().feed(line.as_bytes()).unwrap().len(), 1),
                Err(error) => assert!(!error.contains('\n')),
            }
        }
    }
});
