//! The tool interface, and its categories.
//!
//! It works before `MPI_Init` and after `MPI_Finalize` too. Its functions call no error handler.

pub mod counters;
pub mod events;
pub mod settings;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use crate::prelude::*;

/// Its handles are numbers from 1 on, in the room of a pointer.
pub mod handles {

    pub type MPI_T_enum = usize;
    pub type MPI_T_cvar_handle = usize;
    pub type MPI_T_pvar_session = usize;
    pub type MPI_T_pvar_handle = usize;
}

/// How often it has been initialized, and not finalized.
static USERS: AtomicUsize = AtomicUsize::new(0);

/// The first has every control variable, and the second every performance variable.
const CATEGORIES: [(&str, &str); 2] = [
    ("settings", "What the SHRIMPI_ variables choose"),
    ("counters", "What this rank has sent, and has waiting"),
];

/// Runs the `body` of the function `name`, and gives its code.
pub fn call(name: &str, body: impl FnOnce() -> Result) -> c_int {
    if USERS.load(Relaxed) == 0 && name != "MPI_T_init_thread" {
        return MPI_T_ERR_NOT_INITIALIZED;
    }
    let class = |error: Error| TOOL_ERRORS.iter().map(|it| it.value as c_int).find(|&class| error.is(class));
    body().map_or_else(|error| class(error).unwrap_or(MPI_T_ERR_INVALID), |()| 0)
}

/// The program sees only the class.
fn refusal(class: c_int) -> Error {
    Error::new(class, "")
}

fn item<T>(list: &[T], index: c_int) -> Result<&T> {
    list.get(index as usize).ok_or_else(|| refusal(MPI_T_ERR_INVALID_INDEX))
}

/// Stores the place of `name` among `names`.
fn find<'a>(mut names: impl Iterator<Item = &'a str>, name: In<c_char>, index: Out<c_int>) -> Result {
    let name = name.bytes()?;
    let found = names.position(|it| it.as_bytes() == name);
    index.set(found.ok_or_else(|| refusal(MPI_T_ERR_INVALID_NAME))? as c_int)
}

/// Stores each value for which the program has given a place.
fn tell<T: Copy>(answers: impl IntoIterator<Item = (Out<T>, T)>) {
    answers.into_iter().for_each(|(place, value)| _ = place.set(value));
}

/// The place for a text, and for its room.
pub struct Told(pub Out<c_char>, pub Out<c_int>);

/// Stores as much of a text as fits, and the room that it has taken. Given none, that is all it would take.
fn tell_text(text: &str, Told(place, room): Told) {
    let stored = room.get().ok().filter(|&room| room > 0).and_then(|room| place.set_text(text, room).ok());
    tell([(room, stored.unwrap_or(text.len() as c_int) + 1)]);
}

/// The control and the performance variables in a category.
fn members(cat_index: c_int) -> Result<[Range<c_int>; 2]> {
    let all = [shrimpi::settings::ALL.len(), counters::ALL.len()];
    item(&all, cat_index)
        .map(|&count| [0, 1].map(|kind| 0..if kind == cat_index { count as c_int } else { 0 }))
}

fn list(members: Range<c_int>, len: c_int, indices: Out<c_int>) -> Result {
    indices.store(&Vec::from_iter(members.take(len.count()?)))
}

/// Opens the interface. Every level of thread support is provided as required.
pub fn MPI_T_init_thread(required: c_int, provided: Out<c_int>) -> Result {
    tell([(provided, crate::environment::thread_level(required).0)]);
    USERS.fetch_add(1, Relaxed);
    Ok(())
}

/// Closes it, once that has been done as often as it was opened.
pub fn MPI_T_finalize() -> Result {
    (USERS.fetch_sub(1, Relaxed) == 1).then(counters::forget_all);
    Ok(())
}

/// The number of categories.
pub fn MPI_T_category_get_num(num_cat: Out<c_int>) -> Result {
    num_cat.set(CATEGORIES.len() as c_int)
}

/// Describes a category.
pub fn MPI_T_category_get_info(
    cat_index: c_int,
    name: Told,
    desc: Told,
    num_cvars: Out<c_int>,
    num_pvars: Out<c_int>,
    num_categories: Out<c_int>,
) -> Result {
    let (category, [cvars, pvars]) = (item(&CATEGORIES, cat_index)?, members(cat_index)?);
    tell_text(category.0, name);
    tell_text(category.1, desc);
    tell([(num_cvars, cvars.end), (num_pvars, pvars.end), (num_categories, 0)]);
    Ok(())
}

/// The category of a name.
pub fn MPI_T_category_get_index(name: In<c_char>, cat_index: Out<c_int>) -> Result {
    find(CATEGORIES.iter().map(|it| it.0), name, cat_index)
}

/// A category's control variables.
pub fn MPI_T_category_get_cvars(cat_index: c_int, len: c_int, indices: Out<c_int>) -> Result {
    list(members(cat_index)?[0].clone(), len, indices)
}

/// Its performance variables.
pub fn MPI_T_category_get_pvars(cat_index: c_int, len: c_int, indices: Out<c_int>) -> Result {
    list(members(cat_index)?[1].clone(), len, indices)
}

/// The categories in it, or its kinds of event, which are none.
#[doc(alias = "MPI_T_category_get_events")]
pub fn MPI_T_category_get_categories(cat_index: c_int, len: c_int, indices: Out<c_int>) -> Result {
    members(cat_index).and_then(|_| list(0..0, len, indices))
}

/// The number of its kinds of event.
pub fn MPI_T_category_get_num_events(cat_index: c_int, num_events: Out<c_int>) -> Result {
    members(cat_index).and_then(|_| num_events.set(0))
}

/// A number that would change with the categories. They never do.
pub fn MPI_T_category_changed(update_number: Out<c_int>) -> Result {
    update_number.set(0)
}
