//! What `make install` and `cargo install` give is usable from outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::c::Abi;
use crate::support::{BUILD_TIME, Outcome, Run, command, make, prefix, source, tool};

pub const GREETING: [&str; 3] = ["rank 0 of 3", "rank 1 of 3", "rank 2 of 3"];

fn make_install(variables: &[(&str, &Path)]) -> Outcome {
    let variables = variables.iter().map(|(name, path)| format!("{name}={}", path.display()));
    make().args(["install", "PROFILE=checked"]).args(variables).run_for(BUILD_TIME)
}

/// A folder outside the checkout with `greet.c`, `greet.cc` and `plain.f90` in it.
pub fn project() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["greet.c", "greet.cc"] {
        fs::copy(source("tests/programs/greet.c"), folder.path().join(name)).unwrap();
    }
    fs::copy(source("tests/fortran/module.f90"), folder.path().join("plain.f90")).unwrap();
    folder
}

/// A project, and a prefix inside it with the given name.
fn installed(name: &str) -> (TempDir, PathBuf) {
    let folder = project();
    let prefix = folder.path().join(name);
    make_install(&[("PREFIX", &prefix)]).ok();
    (folder, prefix)
}

/// The program finds its library unaided, and runs under the prefix's launcher.
#[track_caller]
fn assert_greets(prefix: &Path, program: &Path) {
    assert_eq!(command(program).run().ok().stdout, "rank 0 of 1\n");
    let job = command(prefix.join("bin/mpirun")).args(["-n", "3"]).arg(program).run().ok();
    assert_eq!(job.sorted_lines(), GREETING);
}

fn shell(folder: &TempDir, line: &str) -> Command {
    let mut shell = command("sh");
    shell.current_dir(folder).args(["-c", line]);
    shell
}

#[test]
fn every_wrapper_builds_a_program_under_an_awkward_prefix() {
    let (folder, prefix) = installed("it's a \"$(prefix)\", #1");
    for abi in Abi::ALL {
        for (wrapper, file) in [("mpicc", "greet.c"), ("mpicxx", "greet.cc")] {
            let wrapper = prefix.join(format!("bin/{wrapper}{}", abi.suffix()));
            let mut compile = command(&wrapper);
            compile
                .current_dir(&folder)
                .args(["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-c", file])
                .run()
                .ok();
            // The link goes through -show, which must print what a shell can run.
            let link = command(&wrapper).args(["-show", "greet.o", "-o", "a b"]).run().ok().stdout;
            shell(&folder, &link).run().ok();
            assert_greets(&prefix, &folder.path().join("a b"));
        }
    }
}

#[test]
fn wrappers_answer_build_tools() {
    let ask = |option| tool("mpicc").env("MPICH_CC", "my cc").arg(option).run();
    for option in ["-show", "-compile-info", "-link-info"] {
        let line = ask(option).ok().stdout;
        assert!(line.starts_with("my cc -I") && line.ends_with(" -lmpi\n"), "{line}");
    }
    assert!(!ask("-show-compile-info").ok().stdout.contains("-lmpi"));
    assert!(ask("-show-link-info").ok().stdout.starts_with("-L"));
    ask("-showme:compile").fails_with(&["-show-compile-info"]);
    tool("mpic++").arg("-v").run().ok();
    tool("mpicc").run().fails_with(&["Usage"]);
}

#[test]
fn cmake_finds_it() {
    let (folder, prefix) = installed("a prefix");
    let lists = "cmake_minimum_required(VERSION 3.16)
        project(greet C CXX Fortran)
        find_package(MPI 4.1 REQUIRED)
        if(NOT MPI_Fortran_HAVE_F77_HEADER OR NOT MPI_Fortran_HAVE_F08_MODULE)
            message(FATAL_ERROR lacking)
        endif()
        add_executable(in_fortran plain.f90)
        target_link_libraries(in_fortran MPI::MPI_Fortran)
        add_executable(in_c greet.c)
        add_executable(in_cxx greet.cc)
        target_link_libraries(in_c MPI::MPI_C)
        target_link_libraries(in_cxx MPI::MPI_CXX)";
    fs::write(folder.path().join("CMakeLists.txt"), lists).unwrap();
    shell(&folder, "cmake -B build && cmake --build build").env("MPI_HOME", &prefix).run_for(BUILD_TIME).ok();
    for program in ["build/in_c", "build/in_cxx"] {
        assert_greets(&prefix, &folder.path().join(program));
    }
    shell(&folder, "build/in_fortran").run().ok();
}

/// Runs `line` in a project that has `file`, with the wrappers on the `PATH`.
fn build_with(file: &str, text: &str, line: &str) {
    let folder = project();
    fs::write(folder.path().join(file), text).unwrap();
    shell(&folder, &format!("PATH=$BIN:$PATH; {line}"))
        .env("BIN", prefix().join("bin"))
        .run_for(BUILD_TIME)
        .ok();
    assert_greets(prefix(), &folder.path().join("build/greet"));
    shell(&folder, "build/plain").run().ok();
}

#[test]
fn meson_finds_it() {
    let text = "project('greet', 'cpp', 'fortran')
        executable('greet', 'greet.cc', dependencies: dependency('mpi', language: 'cpp', version: '>=3.0'))
        executable('plain', 'plain.f90', dependencies: dependency('mpi', language: 'fortran', version: '>=3.0'))";
    build_with("meson.build", text, "meson setup build && meson compile -C build");
}

#[test]
fn autoconf_finds_it() {
    let text = "AC_INIT([greet], [1])
        AC_PROG_CC([mpicc])
        AC_PROG_FC([mpifort])
        AC_CHECK_FUNC([MPI_Init], [], [AC_MSG_ERROR([no C])])
        AC_LANG([Fortran])
        AC_LINK_IFELSE([AC_LANG_CALL([], [MPI_Init])], [], [AC_MSG_ERROR([no Fortran])])
        mkdir build && $CC greet.c -o build/greet && $FC plain.f90 -o build/plain";
    build_with("configure.ac", text, "autoconf && ./configure");
}

#[test]
fn pkg_config_finds_it_after_a_destdir_install() {
    let folder = project();
    let (destdir, prefix) = (folder.path().join("package root"), folder.path().join("a prefix"));
    make_install(&[("DESTDIR", &destdir), ("PREFIX", &prefix)]).ok();
    assert!(!prefix.exists());
    fs::rename(destdir.join(prefix.strip_prefix("/").unwrap()), &prefix).unwrap();

    let mut build = shell(&folder, r#"eval "cc greet.c $(pkg-config --cflags --libs shrimpi 'mpi >= 3.0')""#);
    build.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")).run().ok();
    assert_greets(&prefix, &folder.path().join("a.out"));
}

#[test]
fn a_prefix_that_cannot_work_is_refused() {
    let folder = project();
    let colon = folder.path().join("a:b");
    make_install(&[("PREFIX", &colon)]).fails_with(&["a:b", "colon"]);
    assert!(!colon.exists());
    make_install(&[("PREFIX", &folder.path().join("greet.c"))]).fails_with(&["cannot write", "PREFIX"]);
}

#[test]
fn libraries_have_their_names_and_need_no_rdma_library() {
    let (mpich, standard) = ("libmpi.so.12", "libmpi_abi.so.1");
    let dynamic = |path: String| {
        let section =
            command("readelf").env("LC_ALL", "C").arg("-d").arg(prefix().join(path)).run().ok().stdout;
        assert!(
            section.contains("libc.so") && !section.contains("verbs") && !section.contains("rdma"),
            "{section}"
        );
        section
    };
    for (link, soname) in [("libmpi.so", mpich), ("libmpich.so.12", mpich), ("libmpi_abi.so", standard)] {
        assert!(dynamic(format!("lib/{link}")).contains(&format!("soname: [{soname}]")), "{link}");
    }
    for program in ["mpiexec", "shrimpi"] {
        dynamic(format!("bin/{program}"));
    }
}

/// Commits the checkout as it stands to a new repository, and returns its URL.
fn snapshot(repository: &Path) -> String {
    command("git").args(["init", "--bare"]).arg(repository).run().ok();
    for step in [&["add", "--all"][..], &["commit", "--message=Snapshot"]] {
        let mut git = command("git");
        git.current_dir(source("")).env("GIT_DIR", repository).env("GIT_WORK_TREE", source(""));
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@localhost",
        ]);
        git.args(step).run().ok();
    }
    format!("file://{}", repository.display())
}

/// A Cargo home that shares the user's registry and settings, but keeps the snapshot's clone to itself.
fn private_cargo_home(home: &Path) {
    let real = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let real = real.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cargo"));
    fs::create_dir(home).unwrap();
    for shared in ["registry", "config.toml", "config", ".package-cache"].map(|name| real.join(name)) {
        if shared.exists() {
            std::os::unix::fs::symlink(&shared, home.join(shared.file_name().unwrap())).unwrap();
        }
    }
}

#[test]
#[ignore = "builds the crates twice more"]
fn long_a_new_crate_runs_under_the_mpiexec_from_cargo_install() {
    let folder = tempfile::tempdir().unwrap();
    let inside = |name| folder.path().join(name);
    let url = snapshot(&inside("shrimpi.git"));
    private_cargo_home(&inside("home"));
    let cargo = |arguments: &[&str]| {
        let mut cargo = command(env!("CARGO"));
        cargo.current_dir(inside("app")).args(arguments).env("CARGO_HOME", inside("home"));
        cargo.env("CARGO_TARGET_DIR", inside("target")).env("CARGO_PROFILE_DEV_DEBUG", "0");
        cargo.env("CARGO_INCREMENTAL", "0").run_for(BUILD_TIME).ok()
    };

    fs::create_dir(inside("app")).unwrap();
    cargo(&["init", "--vcs", "none"]);
    cargo(&["add", "--git", &url, "shrimpi"]);
    fs::copy(source("examples/hello.rs"), inside("app/src/main.rs")).unwrap();
    // The versions that the project is tested with, not whichever are newest today.
    fs::copy(source("Cargo.lock"), inside("app/Cargo.lock")).unwrap();
    let build = cargo(&["build"]);
    for needs_a_system_package in ["bindgen", "rdma-sys", "pkg-config"] {
        assert!(!build.stderr.contains(&format!("Compiling {needs_a_system_package} ")), "{build}");
    }

    cargo(&["install", "--debug", "--locked", "--git", &url, "shrimpi"]);
    let job =
        command(inside("home/bin/mpiexec")).args(["-n", "3"]).arg(inside("target/debug/app")).run().ok();
    assert_eq!(job.sorted_lines(), GREETING);
}

#[test]
fn the_help_the_manual_and_the_completions_know_the_same_flags() {
    let help = tool("mpiexec").arg("--help").run().ok().stdout;
    let entries = help.lines().filter_map(|line| line.strip_prefix("  -"));
    let flags = entries
        .flat_map(|line| line.split(", -"))
        .map(|name| format!("-{}", name.split(' ').next().unwrap()));
    let (flags, share) = (Vec::from_iter(flags), prefix().join("share"));
    assert!(flags.len() > 100);

    let mut bash = command("bash");
    let complete = r#"source "$0"; _shrimpi_mpiexec mpiexec -; echo "${COMPREPLY[*]}"; _shrimpi_mpiexec mpiexec --simu; echo "${COMPREPLY[*]}""#;
    bash.args(["-c", complete]).arg(share.join("bash-completion/completions/mpiexec"));
    assert_eq!(bash.run().ok().stdout, flags.join(" ") + "\n--simulate\n");
    let read = |file| fs::read_to_string(share.join(file)).unwrap();
    let (zsh, fish) = (read("zsh/site-functions/_mpiexec"), read("fish/vendor_completions.d/mpiexec.fish"));
    let [page, ..] = ["mpiexec", "mpicc", "shrimpi"].map(|name| {
        let mut groff = command("groff");
        let page = groff
            .args(["-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n"])
            .arg(share.join(format!("man/man1/{name}.1")))
            .run()
            .ok();
        assert!(page.stderr.is_empty() && page.stdout.contains("SYNOPSIS"), "{page}");
        page.stdout
    });
    for flag in flags {
        assert!(
            zsh.contains(&format!("'*{flag}[")) && fish.contains(&format!("-o {} ", &flag[1..])),
            "{flag}"
        );
        assert!(page.split([' ', ',', '\n']).any(|word| word == flag), "{flag}");
        // Whatever mpiexec makes of the rest, it knows the flag.
        let outcome = tool("mpiexec").args([&flag, "--version", "--version", "--version"]).run();
        assert!(outcome.status.code() < Some(3) && !outcome.stderr.contains("unknown flag"), "{outcome}");
    }
}

#[test]
#[ignore = "installs Slurm's controller again"]
fn long_setup_leaves_no_service_enabled_or_started() {
    let line = r#"dpkg --purge slurmctld >&2; rm -f /usr/sbin/policy-rc.d; "$1" test
        test ! -e /usr/sbin/policy-rc.d; test -x /usr/sbin/slurmctld; test ! -e /var/log/slurm/slurmctld.log
        find /etc/systemd/system /etc/rc?.d -name slurmctld.service -o -name 'S*slurmctld'"#;
    let folder = project();
    let mut setup = crate::packages::on_a_copy_of_the_system(&folder, line);
    let outcome = setup.arg(source("scripts/setup")).run_for(BUILD_TIME).ok();
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("installing slurmctld"), "{outcome}");
}

#[test]
#[ignore = "builds every crate twice more"]
fn long_the_crates_can_be_published_and_documented() {
    let cargo = |line: &str| {
        let mut cargo = command(env!("CARGO"));
        cargo.current_dir(source("")).args(line.split(' ')).env("RUSTDOCFLAGS", "-D warnings");
        cargo.run_for(BUILD_TIME).ok();
    };
    cargo("publish --workspace --dry-run --allow-dirty");
    cargo("doc --workspace --no-deps --lib");
}
