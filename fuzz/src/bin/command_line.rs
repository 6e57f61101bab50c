//! mpiexec's arguments, with a zero byte after each, are a job or a usage error.
#![no_main]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use shrimpi_launcher::plan::Request;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let arguments = input.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned());
    match Request::parse(arguments.collect(), |_| Err("no file is read".into())) {
        Ok(Request::Run(line)) => {
            assert!(line.programs().next().is_some());
            assert!(line.programs().all(|program| !program.command.is_empty()));
        }
        Ok(Request::Print(text)) => assert!(text.ends_with('\n')),
        Err(message) => assert!(!message.is_empty()),
    }
});
