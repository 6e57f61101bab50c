//! What the fuzz targets in `src/bin` share.

/// The stream in `input`, whole and in pieces. The first byte is the length of a piece, less one.
pub fn stream(input: &[u8]) -> (&[u8], std::slice::Chunks<'_, u8>) {
    let (&piece, whole) = input.split_first().unwrap_or((&0, &[]));
    (whole, whole.chunks(usize::from(piece) + 1))
}
