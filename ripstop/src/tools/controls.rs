//! The settings, as a program reads and writes them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard};

use crate::Result;
use crate::settings::{Settings, TABLE};
use crate::threads::lock;

/// A row of the table of settings.
#[derive(Clone, Copy)]
pub struct Control(usize);

struct Values {
    /// What the program has laid over the environment, by row.
    written: BTreeMap<usize, String>,
    /// What the engine has started with.
    fixed: Option<Vec<String>>,
}

static VALUES: Mutex<Values> = Mutex::new(Values { written: BTreeMap::new(), fixed: None });

impl Control {
    /// In an order that never changes.
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        (0..TABLE.len()).map(Self)
    }

    /// That of its environment variable.
    pub fn name(self) -> &'static str {
        TABLE[self.0].name
    }

    /// What the manual says of it.
    pub fn meaning(self) -> &'static str {
        TABLE[self.0].meaning
    }

    /// Whether all ranks must have the same value.
    pub fn is_shared(self) -> bool {
        TABLE[self.0].is_shared()
    }

    /// Its value in its one spelling. It fails if the environment has one that is not valid.
    pub fn read(self) -> Result<String> {
        let values = values();
        match values.fixed.as_ref().map(|all| &all[self.0]).or(values.written.get(&self.0)) {
            Some(value) => Ok(value.clone()),
            None => self.spelling(env::var_os(self.name()).unwrap_or_default()),
        }
    }

    /// Overrides the environment, or gives `false` if the engine has started. An empty value is the
    /// default.
    pub fn write(self, value: &str) -> Result<bool> {
        let mut values = values();
        if values.fixed.is_some() {
            return Ok(false);
        }
        values.written.insert(self.0, self.spelling(value.into())?);
        Ok(true)
    }

    fn spelling(self, value: OsString) -> Result<String> {
        Ok(Settings::parse([(self.name().into(), value)].into_iter())?.values.swap_remove(self.0))
    }
}

/// The settings to start the engine with. They cannot be written afterwards.
pub(crate) fn fix_settings() -> Result<Settings> {
    let mut values = values();
    let written = values.written.iter().map(|(&row, value)| (TABLE[row].name.into(), value.into()));
    let is_written = |name: &OsString| values.written.keys().any(|&row| name == TABLE[row].name);
    let inherited = env::vars_os().filter(|(name, _)| !is_written(name));
    let settings = Settings::parse(inherited.chain(written))?;
    values.fixed = Some(settings.values.clone());
    Ok(settings)
}

fn values() -> MutexGuard<'static, Values> {
    lock(&VALUES)
}
