//! The file and line of the program's call. The stack is read only when there may be something to report.

use std::backtrace::Backtrace;
use std::ffi::{CStr, OsStr, c_void};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use shrimpi_core::above_streams;

/// The stack of a thread at some moment. It is shown as ` at FILE:LINE`, or not at all without debug information.
pub struct Trail(Backtrace);

impl Trail {
    /// This thread's. It takes some microseconds, and showing it far longer.
    pub fn here() -> Self {
        Self(if has_room(64 << 10) { Backtrace::force_capture() } else { Backtrace::disabled() })
    }
}

/// The standard library reads a stack under a lock that its report of a failed allocation takes too. So a rank that
/// ran out of memory there would hang, and a trail is left out unless there is ample room for it.
fn has_room(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    probe.try_reserve_exact(bytes).is_ok() && std::hint::black_box(probe).is_empty()
}

/// The file that was loaded at `address`.
pub fn file_at(address: usize) -> Option<PathBuf> {
    // SAFETY: zeroes make the answer, the call fills it in, and a name that it gives is a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(address as *const c_void, &mut found) != 0 && !found.dli_fname.is_null();
        is_known.then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}

/// Its name, or nothing.
fn object_at(address: usize) -> String {
    file_at(address).unwrap_or_default().file_name().unwrap_or_default().to_string_lossy().into()
}

/// Whether the code at `address` is that of the C library, a sanitizer or an MPI library.
pub fn is_system_code(address: usize) -> bool {
    let object = object_at(address);
    ["libc.so", "ld-linux", "libasan", "libmpi", "libshrimpi"].iter().any(|start| object.starts_with(start))
}

/// Whether `file` is a source of Rust's library or of shrimpi, both of which are linked into Rust programs.
fn is_library_source(file: &Path) -> bool {
    let own = Path::new(env!("CARGO_MANIFEST_DIR"));
    let in_checkout =
        file.strip_prefix(own).is_ok_and(|rest| !rest.starts_with("examples") && !rest.starts_with("tests"));
    let beside = own.parent().filter(|_| own.ends_with(concat!("shrimpi-", env!("CARGO_PKG_VERSION"))));
    let in_registry = beside.and_then(|it| file.strip_prefix(it).ok()?.to_str()?.strip_prefix("shrimpi-"));
    let is_compilers = ["/rustc", "/rust/deps"].iter().any(|start| file.starts_with(start))
        || file.iter().any(|part| part == "rustlib" || part == "libsanitizer" || part == "compiler-rt");
    in_checkout || in_registry.is_some() || is_compilers
}

impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !has_room(256 << 20) {
            return Ok(());
        }
        // The standard library gives frames only as text: `7: 0x55d0 - name`, and then `at file:line:column`.
        let (text, mut address) = (above_streams(|| format!("{:#}", self.0)), 0);
        for line in text.lines().map(str::trim) {
            let Some(place) = line.strip_prefix("at ") else {
                let digits = line.split_whitespace().nth(1).and_then(|word| word.strip_prefix("0x"));
                address = digits.and_then(|digits| usize::from_str_radix(digits, 16).ok()).unwrap_or(0);
                // An interpreter's own lines would only mislead.
                if object_at(address).contains("python") {
                    break;
                }
                continue;
            };
            let Some((rest, last)) = place.rsplit_once(':') else { continue };
            let (file, line) =
                rest.rsplit_once(':').filter(|(_, it)| it.parse::<u32>().is_ok()).unwrap_or((rest, last));
            let (file, folder) = (Path::new(file), std::env::current_dir().unwrap_or_default());
            if !is_system_code(address) && !is_library_source(file) {
                return write!(f, " at {}:{line}", file.strip_prefix(folder).unwrap_or(file).display());
            }
        }
        Ok(())
    }
}

/// The name of the program that traces this process, if one does.
pub fn tracer() -> Option<String> {
    let read = |file: &str| above_streams(|| std::fs::read_to_string(file)).ok();
    let status = read("/proc/self/status")?;
    read(&format!("/proc/{}/comm", status.lines().find_map(|line| line.strip_prefix("TracerPid:"))?.trim()))
}

/// Has a debugger stop here, with the stack, if one is attached.
pub fn stop_in_debugger() {
    if tracer().is_some_and(|name| name.contains("gdb") || name.contains("lldb")) {
        // SAFETY: a debugger takes this signal for itself.
        unsafe { libc::raise(libc::SIGTRAP) };
    }
}
