//! A program that has closed its standard streams captures a job. The test is alone in its process.

use std::os::fd::AsRawFd;

use rustix::stdio::{stderr, stdin, stdout};

#[test]
fn a_captured_job_leaves_closed_streams_alone() {
    let saved = [stdin(), stdout(), stderr()].map(|stream| stream.try_clone_to_owned().unwrap());
    // SAFETY: nothing else in this process uses the streams until they are back.
    (0..3).for_each(|stream| _ = unsafe { libc::close(stream) });
    // The sleep outlasts the start of the job, during which the numbers are plugged.
    let script = format!(
        "[ -S /proc/self/fd/$PMI_FD ] && [ $PMI_FD -gt 2 ] && ! ls -d /proc/{}/fd/[012] && echo fine",
        std::process::id()
    );
    let job = shrimpi_launcher::capture([
        "-localonly",
        "-timeout",
        "60",
        "sh",
        "-c",
        &format!("sleep 0.2; {script}"),
    ]);
    // SAFETY: the copies are open.
    (0..).zip(&saved).for_each(|(stream, copy)| _ = unsafe { libc::dup2(copy.as_raw_fd(), stream) });
    assert_eq!((job.status, &job.stdout[..]), (0, &b"fine\n"[..]), "{job:?}");
}
