//! The parts of the headers that follow from the source.

use shrimpi_exports::{Function, Module, Parameter};

use crate::{Constant, all_constants};

const ORIGIN: &str =
    "Include <mpi.h>, not this file.\n * `cargo run -p shrimpi-exports` writes it from ffi/src.";

/// The prototypes, which both ABIs share.
pub fn functions(modules: &[Module]) -> String {
    let mut text = format!("/* The functions that shrimpi implements. {ORIGIN} */\n");
    for module in modules {
        text += &format!("\n/* {}. */\n", module.summary.replace('`', "").replace("*/", "* /"));
        text.extend(module.functions.iter().map(prototype));
    }
    text
}

/// The types of C that one predefined datatype stands for, which has the type's name.
const TAGGED: &str = "char, signed char, unsigned char, short, unsigned short, int, unsigned, long, unsigned long, \
    long long int, unsigned long long, float, double, long double, int8_t, int16_t, int32_t, int64_t, uint8_t, \
    uint16_t, uint32_t, uint64_t, MPI_Aint, MPI_Offset, MPI_Count";

/// What has clang compare each buffer's type with its datatype. It goes by a constant's value, whatever the cast.
pub fn type_tags(modules: &[Module]) -> String {
    let mut text = format!("/* Has clang warn of a buffer that does not suit its datatype. {ORIGIN} */\n\n");
    for c_type in TAGGED.split(", ") {
        let name = c_type.trim_start_matches("MPI_").replace(' ', "_").to_uppercase();
        let constant = all_constants().find(|it| it.name[4..] == name).expect("it is a constant");
        text += &format!("SHRIMPI_TAG({name}, {c_type}, {:#x}, {:#x})\n", constant.mpich, constant.standard);
    }
    text.push('\n');
    for Function { name, parameters, .. } in modules.iter().flat_map(|module| &module.functions) {
        let is_data = |it: &Parameter| it.rust_type.starts_with("Buf");
        // The packed side of these has no datatype.
        let is_packed = |it: &Parameter| {
            name.contains("Pack") && it.name == "outbuf" || name.contains("Unpack") && it.name == "inbuf"
        };
        for (at, _) in parameters.iter().enumerate().filter(|(_, it)| is_data(it) && !is_packed(it)) {
            let tag = (at..parameters.len()).find(|&it| parameters[it].rust_type.contains("MPI_Datatype"));
            if let Some(tag) = tag.filter(|&it| parameters[it].rust_type == "MPI_Datatype") {
                text += &format!("SHRIMPI_TAGGED({name}, {}, {})\n", at + 1, tag + 1);
            }
        }
    }
    text
}

/// The constants of one ABI.
pub fn constants(abi: &str, value: fn(&Constant) -> i64) -> String {
    let mut text = format!("/* The constants of the {abi} ABI. {ORIGIN} */\n");
    let mut group = "";
    for constant in all_constants() {
        let Constant { name, c_type, .. } = *constant;
        if std::mem::replace(&mut group, c_type) != c_type {
            text.push('\n');
        }
        let literal = match value(constant) {
            value @ ..0 if c_type == "int" => format!("({value})"),
            value @ ..0x1_0000 if c_type == "int" => value.to_string(),
            value if c_type == "int" => format!("{value:#x}"),
            value @ ..16 => format!("(({c_type}){value})"),
            value => format!("(({c_type}){value:#x})"),
        };
        text += &format!("#define {name} {literal}\n");
    }
    text
}

fn prototype(function: &Function) -> String {
    let declare = |Parameter { name, rust_type }: &Parameter| match rust_type.as_str() {
        "Variadic" => "...".to_owned(),
        "Out<[c_int;3]>" => format!("int {name}[][3]"),
        _ => format!("{} {name}", c_type(rust_type, function.large)).replace("* ", "*").replace("* ", "*"),
    };
    let parameters: Vec<_> = function.parameters.iter().map(declare).collect();
    let parameters = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
    let output = c_type(function.output.as_deref().unwrap_or("c_int"), function.large);
    format!("SHRIMPI_FUNCTION({output}, {}, ({parameters}))\n", function.name).replace("Kind", function.kind)
}

/// How C spells a Rust type, in a function's plain or `large` form.
fn c_type(rust: &str, large: bool) -> String {
    let inside = |wrapper: &str| rust.strip_prefix(wrapper)?.strip_suffix('>');
    if let Some(target) = inside("In<").or(rust.strip_prefix("*const ")) {
        return format!("const {} *", c_type(target, large));
    }
    if let Some(target) =
        ["Out<", "New<", "NewOrKept<"].into_iter().find_map(inside).or(rust.strip_prefix("*mut "))
    {
        return format!("{} *", c_type(target, large));
    }
    let name = match rust.split('<').next().unwrap_or(rust) {
        "C" | "AintOrCount" if large => "MPI_Count",
        "Displacement" if large => "MPI_Aint",
        "AintOrCount" => "MPI_Aint",
        "c_int" | "C" | "Displacement" => "int",
        "c_char" => "char",
        "c_void" => "void",
        "f64" => "double",
        name if large && rust.ends_with("_function<C>") => return format!("{name}_c *"),
        "Buf" => "const void *",
        "BufMut" | "OutPointer" => "void *",
        "Text" => "char *",
        name if name.starts_with("MPI_") => name,
        _ => panic!("C has no name for the type {rust}"),
    };
    // In Rust a callback's type is the pointer; in C it is the function.
    format!("{name}{}", if name.contains("_function") { " *" } else { "" })
}
