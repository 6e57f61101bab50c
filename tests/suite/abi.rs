//! Our headers against the makers', the libraries against the manual, and errors that end a job.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::c::{Abi, compile};
use crate::support::{Run, command, mpiexec, prefix, source, wheel};

fn our_header(abi: Abi) -> PathBuf {
    source(if abi == Abi::Mpich { "ffi/include/mpi.h" } else { "ffi/include/mpi_abi/mpi.h" })
}

fn makers_header(abi: Abi) -> PathBuf {
    wheel("mpich").join(if abi == Abi::Mpich { "include/mpi.h" } else { "include/mpi_abi.h" })
}

/// The C compiler, with `header` included first.
fn compiler(header: &Path) -> Command {
    let mut cc = command("cc");
    cc.arg("-I").arg(header.parent().unwrap()).arg("-include").arg(header);
    cc
}

/// The constants that `header` defines as macros, without those that are the address of a function or a text.
fn macros(header: &Path) -> BTreeSet<String> {
    let definitions = compiler(header).args(["-dM", "-E", "-xc", "/dev/null"]).run().ok().stdout;
    let names = definitions.lines().filter_map(|line| line.split(' ').nth(1));
    let wanted = |name: &&str| {
        name.starts_with("MPI_")
            && !name.contains('(')
            && !name.ends_with("DUP_FN")
            && !name.ends_with("_SPEC")
    };
    names.filter(wanted).map(str::to_owned).collect()
}

/// What each C expression comes to under `header`, and its size, a line each.
fn evaluate(header: &Path, expressions: &[String]) -> Vec<String> {
    let print =
        |text| format!("printf(\"{text} = %lld in %zu bytes\\n\", (long long){text}, sizeof({text}));\n");
    let body: String = expressions.iter().map(print).collect();
    let folder = tempfile::tempdir().unwrap();
    let (file, program) = (folder.path().join("values.c"), folder.path().join("values"));
    fs::write(&file, format!("#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{body}}}\n"))
        .unwrap();
    compiler(header).arg(file).arg("-o").arg(&program).run().ok();
    command(program).run().ok().stdout.lines().map(str::to_owned).collect()
}

#[test]
fn constants_and_layouts_are_the_makers() {
    let types = "Aint Count Offset Status Comm Datatype Errhandler File Group Info Message Op Request Win";
    for abi in Abi::ALL {
        let mut names = macros(&our_header(abi));
        if abi == Abi::Mpich {
            // Which version of the standard a library follows is no part of this ABI.
            names.retain(|name| !name.ends_with("VERSION"));
        }
        let mut expressions = Vec::from_iter(names);
        expressions.extend(types.split(' ').map(|name| format!("sizeof(MPI_{name})")));
        expressions
            .extend(["SOURCE", "TAG", "ERROR"].map(|name| format!("offsetof(MPI_Status, MPI_{name})")));
        let [ours, theirs] =
            [our_header(abi), makers_header(abi)].map(|header| evaluate(&header, &expressions));
        assert!(ours.len() > 300, "only {} values were compared", ours.len());
        let differences: Vec<_> = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours != theirs).collect();
        assert!(differences.is_empty(), "{abi:?}: {differences:#?}");
    }
}

#[test]
fn prototypes_are_the_makers() {
    let read = |name| fs::read_to_string(source("ffi/include/shrimpi").join(name)).unwrap();
    let lists = ["events.h", "functions.h"].map(read).concat();
    // MPICH never added `const` to these two, which MPI 3 removed.
    let compared = lists
        .lines()
        .filter(|line| !line.contains("MPI_Type_hindexed,") && !line.contains("MPI_Type_struct,"));
    let prelude = "typedef int MPI_Fint;\n#define SHRIMPI_FUNCTION(result, name, list) result (name) list;\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    for abi in Abi::ALL {
        // The standard ABI has no type for a status of mpi_f08.
        let lines = compared.clone().filter(|line| abi == Abi::Mpich || !line.contains("MPI_F08_status"));
        fs::write(&file, prelude.to_owned() + &Vec::from_iter(lines).join("\n")).unwrap();
        // Declaring a function again with other types is an error in C.
        compiler(&makers_header(abi)).args(["-fsyntax-only", "-xc"]).arg(file.path()).run().ok();
    }
}

#[test]
fn headers_are_clean_as_c_and_cxx() {
    for abi in Abi::ALL {
        for language in
            [["-xc", "-std=c89"], ["-xc", "-std=c17"], ["-xc++", "-std=c++11"], ["-xc++", "-std=c++20"]]
        {
            let strict = ["-Wall", "-Wextra", "-Wshadow", "-Wundef", "-pedantic", "-Werror", "-fsyntax-only"];
            compiler(&our_header(abi)).args(strict).args(language).arg("/dev/null").run().ok();
        }
    }
}

/// The functions in the tables of the manual, and those of events that it says it leaves out.
fn documented() -> BTreeSet<String> {
    let page = fs::read_to_string(source("docs/functions.md")).unwrap();
    let (_, tables) = page.split_once("## Supported").unwrap();
    let mut names = BTreeSet::new();
    for word in tables.split_whitespace().filter_map(|word| word.strip_prefix("`MPI_")) {
        let (name, large) = word.split_once('`').unwrap();
        names.insert(format!("MPI_{name}"));
        names.extend((large == "[`_c`]").then(|| format!("MPI_{name}_c")));
    }
    let events = fs::read_to_string(source("ffi/include/shrimpi/events.h")).unwrap();
    names.extend(
        events
            .lines()
            .filter_map(|line| line.strip_prefix("SHRIMPI_FUNCTION(int, ")?.split(',').next())
            .map(String::from),
    );
    names
}

/// What `libmpi.so.12` exports besides those, and has since the first release.
pub const MPICH_ONLY: [&str; 5] =
    ["MPIR_Dup_fn", "MPI_F_STATUSES_IGNORE", "MPI_F_STATUS_IGNORE", "MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY"];

/// The symbols that an installed library defines.
pub fn exported(library: &str) -> BTreeSet<String> {
    let mut nm = command("nm");
    nm.args(["-D", "--defined-only", "--format=just-symbols"]).arg(prefix().join("lib").join(library));
    nm.run().ok().stdout.lines().map(str::to_owned).collect()
}

#[test]
fn the_libraries_export_what_the_manual_lists() {
    let expected: BTreeSet<_> =
        documented().into_iter().flat_map(|name| [format!("P{name}"), name]).collect();
    // What the bindings of MPICH and Intel import is in no header, and so in no table.
    let prefixes = [
        "MPIX_",
        "PMPIX_",
        "MPII_",
        "PMPII_",
        "MPIR_",
        "MPI_F_",
        "MPI_F08_",
        "impi_",
        "mpirinitf_",
        "shrimpi_",
    ];
    let is_other = |name: &str| {
        prefixes.iter().any(|it| name.starts_with(it))
            || MPICH_ONLY.contains(&name)
            || name == "MPI_T_PVAR_ALL_HANDLES"
    };
    for library in ["libmpi.so.12", "libmpi_abi.so.1"] {
        let mut exported = exported(library);
        exported.retain(|name| library != "libmpi.so.12" || !is_other(name));
        assert_eq!(Vec::from_iter(exported.symmetric_difference(&expected)), [""; 0], "{library}");
        let file = prefix().join("lib").join(library);
        let dynamic = command("readelf").arg("-d").arg(&file).run().ok().stdout;
        assert!(dynamic.lines().any(|line| line.contains("SONAME") && line.contains(library)), "{dynamic}");
    }
}

/// Each function is called in a process of its own, with zeroes, to see that it does more than refuse.
#[test]
fn every_function_of_the_standard_is_exported_and_none_is_a_stub() {
    let text =
        compiler(&makers_header(Abi::Standard)).args(["-E", "-P", "-xc", "/dev/null"]).run().ok().stdout;
    let declarations = text.split(';').filter(|it| !it.contains("typedef"));
    let names = declarations.filter_map(|it| it.split_once('(')?.0.split_whitespace().last());
    let names = BTreeSet::from_iter(names.filter(|name| name.starts_with("MPI_")));
    assert!(names.len() > 650, "only {} functions were found", names.len());
    for abi in Abi::ALL {
        let mut probe = command(compile("tests/programs/stubs.c", abi));
        // MPICH's ABI has an extension that is a stub, which shows that one would be noticed.
        let control = (abi == Abi::Mpich).then_some("MPIX_Stream_free");
        let stubs = probe.env("SHRIMPI_IFACE", "lo").args(&names).args(control).run().ok().stdout;
        assert_eq!(Vec::from_iter(stubs.lines()), Vec::from_iter(control), "{abi:?}");
    }
}

#[test]
fn a_fatal_error_names_the_rank_the_function_and_the_cause() {
    let cases = [
        ("rank", &["rank 1", "MPI_Send", "7", "MPI_ERR_RANK"][..]),
        ("truncate", &["rank 1", "MPI_Wait", "MPI_ERR_TRUNCATE"]),
        ("port", &["rank 1", "MPI_Close_port", "MPI_ERR_PORT"]),
        ("early", &["MPI_Comm_rank", "MPI_Init"]),
        ("late", &["MPI_Comm_rank", "after MPI_Finalize"]),
    ];
    for abi in Abi::ALL {
        let program = compile("tests/programs/fatal.c", abi);
        for (case, words) in cases {
            mpiexec(2, "shm").arg(&program).arg(case).run().fails_with(words);
        }
    }
}
