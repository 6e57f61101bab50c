//! What `make dist` has made, as a user with no Rust would install it. `make test-release` runs these.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::install::{GREETING, project};
use crate::support::{BUILD_TIME, Run, command, files, source, wheel};

fn package(extension: &str) -> PathBuf {
    files(&source("dist"), extension).remove(0)
}

/// A shell in `folder`, with no variable but a `PATH` of `bin` and the system's folders.
fn shell(folder: &TempDir, bin: &Path, line: &str) -> Command {
    let mut shell = command("/bin/sh");
    shell.env_clear().env("PATH", format!("{}:/usr/bin:/bin", bin.display())).current_dir(folder);
    shell.args(["-ec", line, "sh"]);
    shell
}

/// Runs mpi4py with `python`, IMB, and programs built with the wrappers in `prefix`.
fn assert_works(folder: &TempDir, prefix: &Path, python: &Path) {
    let shell = |line| shell(folder, &prefix.join("bin"), line);
    fs::write(
        folder.path().join("app.py"),
        "from mpi4py import MPI\nprint(MPI.COMM_WORLD.allreduce(1), 'shrimpi' in MPI.Get_library_version())\n",
    )
    .unwrap();
    assert_eq!(shell(r#"mpiexec -n 4 "$1" app.py"#).arg(python).run().ok().stdout, "4 True\n".repeat(4));
    let mut imb = shell(r#"mpirun -n 2 "$1" -iter 5 PingPong Allreduce"#);
    let imb = imb.arg(wheel("imb").join("IMB-MPI1")).run().ok();
    assert!(imb.stdout.contains("All processes entering MPI_Finalize") && imb.stderr.is_empty(), "{imb}");
    for build in [
        "mpicc greet.c",
        "mpicxx greet.cc",
        "mpicc_abi greet.c",
        "mpicc greet.c -Wl,--no-as-needed -l:libmpich.so.12",
    ] {
        let job = shell(r#"$1 -o greet && mpiexec -n 3 ./greet"#).arg(build).run().ok();
        assert_eq!(job.sorted_lines(), GREETING);
    }
    shell("mpifort plain.f90 -o plain && mpiexec -n 3 ./plain").run().ok();
    let info = shell("shrimpi info").run().ok();
    assert!(info.stdout.lines().any(|line| line.contains("verbs") && !line.contains("not built")), "{info}");

    let mut binaries = 0;
    for folder in ["bin", "lib"].map(|name| prefix.join(name)) {
        for file in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let is_ours = file.file_name().unwrap().to_str().is_some_and(|name| name.contains("mpi"));
            if is_ours && fs::read(&file).is_ok_and(|bytes| bytes.starts_with(b"\x7fELF")) {
                assert_portable(&file);
                binaries += 1;
            }
        }
    }
    assert!(binaries >= 5, "{binaries}");
}

fn assert_portable(file: &Path) {
    let text = command("readelf").args(["--wide", "--dynamic", "--version-info"]).arg(file).run().ok().stdout;
    let minor =
        |rest: &str| rest.split(|it: char| !it.is_ascii_digit()).next().unwrap().parse::<u32>().unwrap();
    assert!(text.split("GLIBC_2.").skip(1).all(|rest| minor(rest) <= 28), "{file:?}: {text}");
    let allowed =
        ["libc.", "libm.", "libdl.", "librt.", "libutil.", "libpthread.", "libgcc_s.", "ld-linux", "libmpi."];
    for line in text.lines().filter(|line| line.contains("(NEEDED)") || line.contains("PATH)")) {
        let name = line.split('[').nth(1).unwrap();
        assert!(name == "$ORIGIN]" || allowed.iter().any(|it| name.starts_with(it)), "{file:?}: {line}");
    }
}

#[test]
#[ignore = "needs `make dist`"]
fn the_wheel_works_in_a_new_virtual_environment() {
    let folder = project();
    let home = folder.path().join("venv");
    command("python3").args(["-m", "venv"]).arg(&home).run().ok();
    let mut pip = command(home.join("bin/pip"));
    pip.args(["install", "--only-binary", ":all:", "mpi4py==4.1.2"])
        .arg(package("whl"))
        .run_for(BUILD_TIME)
        .ok();
    assert_works(&folder, &home, Path::new("python"));
    assert_eq!(shell(&folder, &home.join("bin"), "python app.py").run().ok().stdout, "1 True\n");
}

#[test]
#[ignore = "needs `make dist`"]
fn the_tarball_works_from_a_path_with_a_space() {
    let folder = project();
    let prefix = folder.path().join("my tools");
    let unpack = r#"tar -xzf "$1" && mv shrimpi-* "$2""#;
    shell(&folder, &prefix, unpack).arg(package("gz")).arg(&prefix).run().ok();
    assert_works(&folder, &prefix, &wheel("mpi4py").join("bin/python"));

    let shell = |line| shell(&folder, &prefix.join("bin"), line);
    let mut arrays = shell(r#"OPENBLAS_NUM_THREADS=1 mpiexec --preload -n 4 "$1" "$2" write ."#);
    let arrays = arrays.arg(wheel("hdf5").join("bin/python")).arg(source("tests/programs/arrays.py"));
    assert!(arrays.run().ok().stdout.contains("shrimpi"));
    let build = r#"eval cc greet.c -o greet "$(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs mpi)"; ./greet"#;
    assert_eq!(shell(build).arg(&prefix).run().ok().stdout, "rank 0 of 1\n");
}

/// A shell whose changes to the system's folders vanish with it.
pub fn on_a_copy_of_the_system(folder: &TempDir, line: &str) -> Command {
    let enter = r#"mkdir changes; mount -t tmpfs none changes
        for top in usr etc var; do
            mkdir changes/$top changes/$top.work
            mount -t overlay none -o lowerdir=/$top,upperdir=changes/$top,workdir=changes/$top.work /$top
        done
        export PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive
    "#;
    let mut shell = command("unshare");
    shell.current_dir(folder).args(["--mount", "sh", "-ec", &format!("{enter}{line}"), "sh"]);
    shell
}

/// After `before`, installs the .deb, runs `meanwhile` and a job, and removes it.
fn try_the_deb(before: &str, meanwhile: &str) {
    let line = format!(
        r#"exec 3>&1 >&2; {before}
        list() {{ find /usr/bin /usr/lib /usr/share/doc /usr/share/man /etc/alternatives -maxdepth 2 -printf '%p %l\n' | sort; }}
        list >before; dpkg --install "$1"
        {meanwhile}
        mpicc.shrimpi greet.c -o greet; mpiexec.shrimpi -n 3 ./greet >&3
        dpkg --remove shrimpi; list | diff before -"#
    );
    let job = on_a_copy_of_the_system(&project(), &line).arg(package("deb")).run_for(BUILD_TIME).ok();
    assert_eq!(job.sorted_lines(), GREETING);
}

#[test]
#[ignore = "needs `make dist`"]
fn the_deb_works_and_removes_cleanly() {
    try_the_deb("true", "shrimpi info; test -e /usr/bin/mpiexec");
}

#[test]
#[ignore = "needs `make dist`, and downloads MPICH"]
fn the_deb_leaves_debians_mpich_its_names() {
    try_the_deb(
        "apt-get -qq update; apt-get -qq -y --no-install-recommends install mpich libmpich-dev",
        "mpiexec --version | grep HYDRA; mpicc -show | grep -v shrimpi",
    );
}
