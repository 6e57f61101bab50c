//! Decoding datatypes. Each one keeps the arguments of its constructor as C gave them.

use shrimpi_core::datatype::{Datatype, Recipe, Unit};

use super::Types;
use crate::prelude::*;

/// The arguments of a constructor, in the arrays that `MPI_Type_get_contents` returns (MPI 4.1 §5.1.13).
///
/// A constructor passes each argument through here in the standard's order, and gets it back checked.
pub struct Arguments {
    combiner: c_int,
    /// Whether the constructor was a `_c` form, whose counts and displacements go in `large_counts`.
    large: bool,
    pub integers: Vec<c_int>,
    addresses: Vec<MPI_Aint>,
    large_counts: Vec<MPI_Count>,
    datatypes: Vec<Ingredient>,
}

/// A datatype that was an argument. The program may since have freed the handle of a derived one.
pub enum Ingredient {
    Predefined(MPI_Datatype),
    Derived(Datatype, Arc<Arguments>),
}

impl Ingredient {
    pub fn of(handle: MPI_Datatype) -> Result<Self> {
        let TypeObject { core, arguments, .. } = handle.get()?;
        Ok(match arguments {
            Some(arguments) if core.as_basic().is_none() => Self::Derived(core.clone(), arguments.clone()),
            _ => Self::Predefined(handle),
        })
    }

    /// A handle for the program, which frees that of a derived datatype.
    pub fn handle(&self) -> Result<MPI_Datatype> {
        match self {
            Self::Predefined(handle) => Ok(*handle),
            Self::Derived(core, arguments) => {
                // The standard leaves open whether it is committed; programs that assume so then work.
                let object = TypeObject::new(core.clone(), Some(arguments.clone()));
                object.committed.store(true, Relaxed);
                Handle::new(object)
            }
        }
    }
}

impl Arguments {
    pub fn new<C: Count>(combiner: c_int) -> Self {
        let (integers, addresses, large_counts, datatypes) = Default::default();
        Self { combiner, large: C::LARGE, integers, addresses, large_counts, datatypes }
    }

    /// An argument that is an `int` in both forms.
    pub fn integer(&mut self, value: c_int) -> c_int {
        self.integers.push(value);
        value
    }

    /// An argument that is an `MPI_Count` in a `_c` form, and otherwise an `int` or, for bytes, an `MPI_Aint`.
    pub fn number(&mut self, value: impl Integer, unit: Unit) -> isize {
        match unit {
            _ if self.large => self.large_counts.push(value.wide()),
            Unit::Items => self.integers.push(value.wide() as c_int),
            Unit::Bytes => self.addresses.push(value.wide() as MPI_Aint),
        }
        value.wide() as isize
    }

    /// An array of those.
    pub fn numbers(&mut self, values: &[impl Integer], unit: Unit) -> Vec<isize> {
        values.iter().map(|value| self.number(*value, unit)).collect()
    }

    /// A [`number`](Self::number) of blocks.
    pub fn count(&mut self, value: impl Count) -> Result<usize> {
        self.number(value, Unit::Items).count()
    }

    /// A [`number`](Self::number) that cannot be negative, which errors call `what`.
    pub fn natural(&mut self, value: impl Count, what: &str) -> Result<usize> {
        self.number(value, Unit::Items).natural(MPI_ERR_ARG, what)
    }

    /// An array of [`natural`](Self::natural) numbers.
    pub fn naturals(&mut self, values: &[impl Count], what: &str) -> Result<Vec<usize>> {
        values.iter().map(|value| self.natural(*value, what)).collect()
    }

    /// Makes the datatype that these arguments asked for. The `old` ones are the last.
    pub fn create(mut self, recipe: Recipe, old: &[MPI_Datatype], new: NewOrKept<MPI_Datatype>) -> Result {
        self.datatypes = old.iter().map(|&it| Ingredient::of(it)).collect::<Result<_>>()?;
        let types = old.iter().map(|it| Ok(it.get()?.core.clone())).collect::<Result<_>>()?;
        new.create(TypeObject::new(Datatype::new(recipe, types)?, Some(Arc::new(self))))
    }

    /// The same, from one.
    pub fn derive(self, Types(old, new): Types, recipe: Recipe) -> Result {
        self.create(recipe, &[old], new)
    }

    fn lengths(&self) -> [usize; 4] {
        [self.integers.len(), self.addresses.len(), self.large_counts.len(), self.datatypes.len()]
    }
}

/// The arguments of `datatype`, if it has any, for a function of the form that `C` stands for.
fn arguments<'call, C: Count>(datatype: MPI_Datatype) -> Result<Option<&'call Arguments>> {
    let arguments = datatype.get()?.arguments.as_deref();
    let fits = C::LARGE || arguments.is_none_or(|it| !it.large);
    ensure!(fits, MPI_ERR_TYPE, "the datatype was made by a _c function; use this function's _c form");
    Ok(arguments)
}

/// Which constructor made a datatype, and how many arguments of each kind it had.
pub fn MPI_Type_get_envelope<C: Count>(
    datatype: MPI_Datatype,
    num_integers: Out<C>,
    num_addresses: Out<C>,
    num_large_counts: Large<Out<C>>,
    num_datatypes: Out<C>,
    combiner: Out<c_int>,
) -> Result {
    let arguments = arguments::<C>(datatype)?;
    let places = [Some(num_integers), Some(num_addresses), num_large_counts, Some(num_datatypes)];
    for (out, length) in places.into_iter().zip(arguments.map_or([0; 4], Arguments::lengths)) {
        out.map_or(Ok(()), |out| out.set(C::exactly(length)?))?;
    }
    combiner.set(arguments.map_or(MPI_COMBINER_NAMED, |arguments| arguments.combiner))
}

/// The arguments that a datatype was made from. The caller frees the derived datatypes among them.
pub fn MPI_Type_get_contents<C: Count>(
    datatype: MPI_Datatype,
    max_integers: C,
    max_addresses: C,
    max_large_counts: Large<C>,
    max_datatypes: C,
    integers: Out<c_int>,
    addresses: Out<MPI_Aint>,
    large_counts: Large<Out<MPI_Count>>,
    datatypes: Out<MPI_Datatype>,
) -> Result {
    let Some(arguments) = arguments::<C>(datatype)? else {
        return Err(fail!(MPI_ERR_TYPE, "{} is predefined, and has no contents", datatype.get()?.core));
    };
    let room = [Some(max_integers), Some(max_addresses), max_large_counts, Some(max_datatypes)];
    let kinds = ["integers", "addresses", "large counts", "datatypes"];
    for ((room, needed), kind) in room.into_iter().zip(arguments.lengths()).zip(kinds) {
        let room = room.map_or(0, C::wide).natural(MPI_ERR_ARG, "length of an array")?;
        ensure!(
            room >= needed,
            MPI_ERR_ARG,
            "the datatype has {needed} {kind}, and there is room for {room}"
        );
    }
    integers.store(&arguments.integers)?;
    addresses.store(&arguments.addresses)?;
    large_counts.unwrap_or(Out::NULL).store(&arguments.large_counts)?;
    let datatypes = datatypes.slice(arguments.datatypes.len())?.iter_mut();
    datatypes.zip(&arguments.datatypes).try_for_each(|(out, it)| it.handle().map(|handle| *out = handle))
}
