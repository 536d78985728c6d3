//! Categories: one that holds the three others.

use std::ops::Range;

use ripstop::raw::tools::Control;

use super::*;

const NOUN: &str = "category";

/// The indices of what it holds are consecutive.
#[derive(Default)]
struct Category {
    name: &'static str,
    meaning: &'static str,
    controls: Range<usize>,
    variables: Range<usize>,
    events: Range<usize>,
    categories: Range<usize>,
}

/// One kind of a category's contents.
#[derive(Clone, Copy)]
pub(crate) enum Contents {
    Controls,
    Variables,
    Events,
    Categories,
}

fn all() -> impl ExactSizeIterator<Item = Category> {
    let named = |name, meaning| Category { name, meaning, ..Category::default() };
    [
        Category { categories: 1..4, ..named("ripstop", "All that ripstop shows to tools") },
        Category {
            controls: 0..Control::all().len(),
            ..named("settings", "The RIPSTOP_ variables")
        },
        Category {
            variables: performance::lengths(),
            ..named("queues", "What waits in this rank")
        },
        Category {
            variables: performance::sums(),
            events: 0..events::KINDS.len(),
            ..named("calls", "The communication that this rank has asked for")
        },
    ]
    .into_iter()
}

pub(crate) fn count(count: &Cell<c_int>) -> Result {
    give_count(count, || all().len())
}

/// Categories change only by gaining variables.
pub(crate) fn version(version: &Cell<c_int>) -> Result {
    performance::count(version)
}

pub(crate) fn find(name: &str, index: &Cell<c_int>) -> Result {
    give_index(index, all().position(|it| it.name == name), NOUN, name)
}

pub(crate) unsafe fn describe(
    index: c_int,
    name: Text,
    name_len: Wanted,
    meaning: Text,
    meaning_len: Wanted,
    controls: Wanted,
    variables: Wanted,
    categories: Wanted,
) -> Result {
    let category = nth(all(), index, NOUN)?;
    // SAFETY: the program passes as much room as it says.
    unsafe {
        give_text(&name, name_len, category.name)?;
        give_text(&meaning, meaning_len, category.meaning)?;
    }
    give(controls, category.controls.len() as c_int);
    give(variables, category.variables.len() as c_int);
    give(categories, category.categories.len() as c_int);
    Ok(())
}

pub(crate) fn count_events(index: c_int, count: &Cell<c_int>) -> Result {
    nth(all(), index, NOUN).map(|category| count.set(category.events.len() as c_int))
}

pub(crate) fn list(index: c_int, to: &[Cell<c_int>], contents: Contents) -> Result {
    let category = nth(all(), index, NOUN)?;
    let indices = match contents {
        Contents::Controls => category.controls,
        Contents::Variables => category.variables,
        Contents::Events => category.events,
        Contents::Categories => category.categories,
    };
    write_array(to, indices.map(|index| index as c_int));
    Ok(())
}
