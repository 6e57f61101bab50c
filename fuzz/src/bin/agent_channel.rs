//! An agent's channel to its parent, and a rank's desk, give the same messages however they are cut.
#![no_main]

use shrimpi_launcher::link::{Down, Frames, Greeting, Up};
use shrimpi_launcher::meeting::{Reply, Request};

fn messages<'a, T>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
    feed: fn(&mut Frames, &[u8]) -> Result<Vec<T>, String>,
) -> Result<Vec<T>, String> {
    let (mut frames, mut all) = (Frames::default(), Vec::new());
    pieces.into_iter().try_for_each(|piece| feed(&mut frames, piece).map(|some| all.extend(some)))?;
    Ok(all)
}

fn after_greeting<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Option<Vec<u8>>, String> {
    let (mut greeting, mut pieces) = (Greeting::default(), pieces.into_iter());
    while let Some(piece) = pieces.next() {
        if let Some(rest) = greeting.feed(piece)? {
            return Ok(Some(rest.iter().chain(pieces.flatten()).copied().collect()));
        }
    }
    Ok(None)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (whole, pieces) = shrimpi_fuzz::stream(input);
    assert_eq!(after_greeting([whole]), after_greeting(pieces.clone()));
    assert_eq!(messages::<Up>([whole], Frames::feed), messages(pieces.clone(), Frames::feed));
    assert_eq!(messages::<Request>([whole], Frames::feed), messages(pieces.clone(), Frames::feed));
    assert_eq!(messages::<Reply>([whole], Frames::feed), messages(pieces.clone(), Frames::feed));
    assert_eq!(messages::<Down>([whole], Frames::feed), messages(pieces, Frames::feed));
});
