//! The C functions that one definition stands for. `docs/architecture.md` gives the rules.

/// The parameters that are several in C, and those. The type is a tuple struct of them, and `P` stands for any type.
const GROUPS: &[(&str, &str)] = &[
    ("data: Items", "buf: Buf, count: C, datatype: MPI_Datatype"),
    ("received: Items", "buf: BufMut, count: C, datatype: MPI_Datatype"),
    ("send: Items", "sendbuf: Buf, sendcount: C, sendtype: MPI_Datatype"),
    ("recv: Items", "recvbuf: BufMut, recvcount: C, recvtype: MPI_Datatype"),
    ("parts: Items", "sendbuf: Buf, sendcount: C, sendtype: MPI_Datatype"),
    ("all: Items", "recvbuf: BufMut, recvcount: C, recvtype: MPI_Datatype"),
    ("input: Items", "inbuf: Buf, incount: C, datatype: MPI_Datatype"),
    ("output: Items", "outbuf: BufMut, outcount: C, datatype: MPI_Datatype"),
    ("origin: Items", "origin_addr: Buf, origin_count: C, origin_datatype: MPI_Datatype"),
    ("fetched: Items", "origin_addr: BufMut, origin_count: C, origin_datatype: MPI_Datatype"),
    ("result: Items", "result_addr: BufMut, result_count: C, result_datatype: MPI_Datatype"),
    (
        "target: There",
        "target_rank: c_int, target_disp: MPI_Aint, target_count: C, target_datatype: MPI_Datatype",
    ),
    ("data: Parts", "buf: Buf, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype"),
    ("received: Parts", "buf: BufMut, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype"),
    ("to: Address", "dest: c_int, tag: c_int"),
    ("from: Address", "source: c_int, tag: c_int"),
    ("send_to: Address", "dest: c_int, sendtag: c_int"),
    ("recv_from: Address", "source: c_int, recvtag: c_int"),
    ("vectors: Vectors", "sendbuf: Buf, recvbuf: BufMut, count: C, datatype: MPI_Datatype"),
    ("shares: Vectors", "sendbuf: Buf, recvbuf: BufMut, recvcount: C, datatype: MPI_Datatype"),
    (
        "send: Varying<C>",
        "sendbuf: Buf, sendcounts: In<C>, sdispls: In<Displacement<C>>, sendtype: MPI_Datatype",
    ),
    (
        "recv: Varying<C>",
        "recvbuf: BufMut, recvcounts: In<C>, rdispls: In<Displacement<C>>, recvtype: MPI_Datatype",
    ),
    (
        "parts: Varying<C>",
        "sendbuf: Buf, sendcounts: In<C>, displs: In<Displacement<C>>, sendtype: MPI_Datatype",
    ),
    (
        "all: Varying<C>",
        "recvbuf: BufMut, recvcounts: In<C>, displs: In<Displacement<C>>, recvtype: MPI_Datatype",
    ),
    ("send: Typed<C,P>", "sendbuf: Buf, sendcounts: In<C>, sdispls: In<P>, sendtypes: In<MPI_Datatype>"),
    ("recv: Typed<C,P>", "recvbuf: BufMut, recvcounts: In<C>, rdispls: In<P>, recvtypes: In<MPI_Datatype>"),
    ("to: Packed<P>", "outbuf: BufMut, outsize: P, position: Out<P>"),
    ("from: Packed<P>", "inbuf: Buf, insize: P, position: Out<P>"),
    ("types: Types", "oldtype: MPI_Datatype, newtype: NewOrKept<MPI_Datatype>"),
    ("requests: Requests", "count: c_int, requests: Out<MPI_Request>"),
    ("among: Requests", "incount: c_int, requests: Out<MPI_Request>"),
    ("found: Found", "outcount: Out<c_int>, indices: Out<c_int>, statuses: Out<MPI_Status>"),
    ("grid: Grid", "ndims: c_int, dims: In<c_int>, periods: In<c_int>"),
    ("graph: Edges", "nnodes: c_int, index: In<c_int>, edges: In<c_int>"),
    ("from: Side", "indegree: c_int, sources: In<c_int>, sourceweights: In<c_int>"),
    ("to: Side", "outdegree: c_int, destinations: In<c_int>, destweights: In<c_int>"),
    ("from: Room", "maxindegree: c_int, sources: Out<c_int>, sourceweights: Out<c_int>"),
    ("to: Room", "maxoutdegree: c_int, destinations: Out<c_int>, destweights: Out<c_int>"),
    ("ranges: Ranges", "n: c_int, ranges: Out<[c_int;3]>"),
    ("side: Callers", "port_name: In<c_char>, info: MPI_Info, root: c_int, comm: MPI_Comm"),
    ("shape: Shape<P>", "size: MPI_Aint, disp_unit: P, info: MPI_Info, comm: MPI_Comm"),
    ("terms: Terms", "stringtag: In<c_char>, info: MPI_Info, errhandler: MPI_Errhandler"),
    (
        "parents: Parents",
        "root: c_int, comm: MPI_Comm, intercomm: New<MPI_Comm>, array_of_errcodes: Out<c_int>",
    ),
    ("meter: Metered", "session: MPI_T_pvar_session, handle: MPI_T_pvar_handle"),
    ("name: Told", "name: Out<c_char>, name_len: Out<c_int>"),
    ("desc: Told", "desc: Out<c_char>, desc_len: Out<c_int>"),
];

const REQUEST: &str = "request: New<MPI_Request>";
const STATUS: &str = "status: Out<MPI_Status>";

/// For the definitions that only describe an operation: what they return, and for each form its driver, its
/// name and its further parameters. In a name, `*` stands for the operation's.
const DRIVERS: &[(&str, &str, &str, &[&str])] = &[
    ("Result<impl Collective>", "run", "*", &[]),
    ("Result<impl Collective>", "start", "I*", &[REQUEST]),
    ("Result<impl Collective>", "prepare", "*_init", &["info: MPI_Info", REQUEST]),
    ("Result<Sending>", "run", "*", &[]),
    ("Result<Sending>", "start", "I*", &[REQUEST]),
    ("Result<Sending>", "prepare", "*_init", &[REQUEST]),
    ("End", "prepare", "*_init", &["info: MPI_Info", REQUEST]),
    ("Exchange", "run", "*", &[STATUS]),
    ("Exchange", "start", "I*", &[REQUEST]),
    ("Transfer", "run", "*", &[]),
    ("Transfer", "start", "R*", &[REQUEST]),
    ("Access", "run", "*", &[STATUS]),
    ("Access", "start", "i*", &[REQUEST]),
    ("Access", "run_all", "*_all", &[STATUS]),
    ("Access", "begin", "*_all_begin", &[]),
    ("Access", "start_all", "i*_all", &[REQUEST]),
];

/// Each kind of object: how functions name it, how parameters do, and which traits it has.
const KINDS: [(&str, &str, &str); 11] = [
    ("Comm", "comm", "Object Handled Holder Hinted Buffered"),
    ("Errhandler", "errhandler", "Object"),
    ("File", "file", "Object Handled"),
    ("Group", "group", "Object"),
    ("Info", "info", "Object"),
    ("Message", "message", "Object"),
    ("Op", "op", "Object"),
    ("Request", "request", "Object"),
    ("Session", "session", "Object Handled Buffered"),
    ("Type", "datatype", "Object Holder"),
    ("Win", "win", "Object Handled Holder Hinted"),
];

/// A `fn MPI*`, as text.
#[derive(Clone)]
pub struct Definition {
    pub name: String,
    /// Its name in Rust.
    pub path: String,
    pub aliases: Vec<String>,
    pub generics: Vec<String>,
    pub parameters: Vec<String>,
    pub output: String,
}

/// One form of a definition.
#[derive(Clone, Default)]
pub struct Function {
    /// Its name in C.
    pub name: String,
    /// Whether its counts are `MPI_Count`.
    pub large: bool,
    /// What `Kind` stands for in it, such as `Comm`.
    pub kind: &'static str,
    /// Its parameters in C.
    pub parameters: Vec<Parameter>,
    /// The Rust type of its result, unless that is an error code.
    pub output: Option<String>,
    /// The Rust expression that does it, with the arguments `a0`, `a1` and so on.
    pub call: String,
}

/// A parameter of a [`Function`].
#[derive(Clone)]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// Its Rust type, such as `Out<MPI_Comm>`.
    pub rust_type: String,
}

impl Definition {
    pub fn forms(&self) -> Vec<Function> {
        if self.parameters.iter().any(|it| it.contains("impl ")) {
            return [&self.name]
                .into_iter()
                .chain(&self.aliases)
                .flat_map(|it| self.named(it).forms())
                .collect();
        }
        let is_count = |word: &str| ["C", "AintOrCount"].contains(&word);
        let mut forms = self.plain(&self.name, false).driven(&self.output);
        let has_counts = forms[0].parameters.iter().any(|it| it.rust_type.split(['<', '>']).any(is_count));
        // MPI 3.0 has removed those with such a name.
        if has_counts && !self.name.starts_with("MPI_Type_h") {
            let large = self.plain(&self.name, true).driven(&self.output);
            let large = large.into_iter().map(|form| Function { name: form.name + "_c", ..form });
            forms = forms.into_iter().zip(large).flat_map(<[_; 2]>::from).collect();
        }
        forms.extend(self.aliases.iter().map(|name| self.plain(name, name.ends_with("_x"))));
        if self.name.contains("_access") {
            forms = ["read", "write"].iter().flat_map(|way| forms.iter().map(|it| it.of_way(way))).collect();
        }
        if let Some(bound) = self.generics.iter().find_map(|it| it.strip_prefix("T:")) {
            let kinds = KINDS.into_iter().filter(|(.., traits)| traits.contains(bound));
            forms = kinds
                .flat_map(|(kind, object, _)| forms.iter().map(move |it| it.of_kind(kind, object)))
                .collect();
            // The old names are those of communicators.
            forms.retain(|it| it.name.contains(it.kind) || it.kind == "Comm");
        }
        forms
    }

    /// Its definition under one of its names, with the types that the name calls for.
    fn named(&self, name: &str) -> Self {
        let blocks = match name.chars().last() {
            Some('w') if name.contains("Neighbor") => "Typed<C,MPI_Aint>",
            Some('w') => "Typed<C,Displacement<C>>",
            Some('v') => "Varying<C>",
            _ => "Items",
        };
        let (unit, step) =
            if name.contains("_h") { ("Unit::Bytes", "AintOrCount") } else { ("Unit::Items", "C") };
        let fill =
            |it: &String| it.replace("impl Many", blocks).replace("impl Integer", step).replace("Unit", unit);
        let parameters = self.parameters.iter().map(fill).collect();
        Self { name: name.into(), aliases: Vec::new(), parameters, ..self.clone() }
    }

    /// The form that calls it and no more.
    fn plain(&self, name: &str, large: bool) -> Function {
        let output = Some(self.output.clone()).filter(|output| output != "Result");
        let mut form = Function { name: name.into(), large, output, ..Function::default() };
        let arguments = Vec::from_iter(self.parameters.iter().map(|parameter| form.take(parameter)));
        let generics = Vec::from_iter(self.generics.iter().map(|it| &it[..1]));
        Function {
            call: format!("{}::<{}>({})", self.path, generics.join(", "), arguments.join(", ")),
            ..form
        }
    }
}

impl Function {
    /// Adds what `parameter` is in C, and returns the argument for it.
    fn take(&mut self, parameter: &str) -> String {
        let (name, rust_type) = parameter.split_once(": ").expect("a parameter has a type");
        let members = |&(group, members): &(&str, &str)| match group.strip_suffix("P>") {
            Some(start) => {
                let given = parameter.strip_prefix(start)?.strip_suffix('>')?;
                Some(members.replace("<P>", &format!("<{given}>")).replace(" P,", &format!(" {given},")))
            }
            None => (group == parameter).then(|| members.into()),
        };
        if let Some(members) = GROUPS.iter().find_map(members) {
            let arguments: String = members.split(", ").map(|it| self.take(it) + ".into(), ").collect();
            return format!("{}({arguments})", rust_type.split('<').next().unwrap_or_default());
        } else if ["Way", "Name"].contains(&rust_type) {
            return rust_type.to_uppercase();
        } else if rust_type.starts_with("Unit::") {
            return rust_type.into();
        } else if let Some(inner) = rust_type.strip_prefix("Large<").and_then(|it| it.strip_suffix('>')) {
            return if self.large {
                format!("Some({})", self.take(&format!("{name}: {inner}")))
            } else {
                "None".into()
            };
        }
        self.parameters.push(Parameter { name: name.into(), rust_type: rust_type.into() });
        format!("a{}", self.parameters.len() - 1)
    }

    /// Its form for each driver of `output`, or else itself.
    fn driven(self, output: &str) -> Vec<Self> {
        let is_subject = |it: &Parameter| ["MPI_Comm", "MPI_Win", "MPI_File"].contains(&&*it.rust_type);
        let (chapter, stem) =
            self.name.split_at(if output == "Access" { "MPI_File_".len() } else { "MPI_".len() });
        let mut forms = Vec::new();
        for (_, driver, pattern, more) in DRIVERS.iter().filter(|(of, ..)| *of == output) {
            let stem = if pattern.starts_with('*') { stem.into() } else { stem.to_lowercase() };
            let name = format!("{chapter}{}", pattern.replace('*', &stem).replace("_shared_all", "_ordered"));
            let subject = self.parameters.iter().position(is_subject).expect("an operation has a subject");
            let mut form = Self { name, output: None, ..self.clone() };
            let more: String = more.iter().map(|parameter| form.take(parameter) + ", ").collect();
            let tried = if output.starts_with("Result") { "?" } else { "" };
            form.call = format!("{driver}({}{tried}, a{subject}, {more})", self.call);
            forms.push(form);
        }
        forms.retain(|form| form.name != "MPI_File_iaccess_ordered");
        if forms.is_empty() { vec![self] } else { forms }
    }

    /// Its form that reads a file, or writes one.
    fn of_way(&self, way: &str) -> Self {
        let (variant, buffer) = if way == "read" { ("Way::Read", "BufMut") } else { ("Way::Write", "Buf") };
        let (name, call) = (self.name.replace("access", way), self.call.replace("WAY", variant));
        let mut form = Self { name, call, ..self.clone() };
        for parameter in &mut form.parameters {
            parameter.rust_type = parameter.rust_type.replace("Buf", buffer);
        }
        form
    }

    /// Its form for one kind of object.
    fn of_kind(&self, kind: &'static str, object: &str) -> Self {
        let handle = format!("MPI_{}", kind.replace("Type", "Datatype"));
        let mut form = Self { name: self.name.replace("Kind", kind), kind, ..self.clone() };
        form.output = form.output.map(|output| output.replace("Handle<T>", &handle));
        // The standard's own irregularity.
        let object = if form.name == "MPI_File_call_errhandler" { "fh" } else { object };
        let is_of_old_keys = ["MPI_Attr", "MPI_Keyval"].iter().any(|start| form.name.starts_with(start));
        for Parameter { name, rust_type } in &mut form.parameters {
            if is_of_old_keys {
                *name = name.replace("kind_", "").replace("_attr_", "_");
            }
            *name = name.replace("object", object).replace("kind", &kind.to_lowercase());
            *rust_type = rust_type.replace("Handle<T>", &handle);
        }
        form
    }
}
