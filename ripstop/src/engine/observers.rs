//! The one place that names the observers.

use crate::communicator::Registry;
use crate::diagnosis::Diagnosis;
use crate::inspect;
use crate::observer::Observer;
use crate::settings::Settings;
use crate::tools::Relay;

/// Those that the settings ask for.
pub(super) fn choose(settings: &Settings, registry: &'static Registry) -> Vec<Box<dyn Observer>> {
    if settings.unobserved {
        return Vec::new();
    }
    let mut all: Vec<Box<dyn Observer>> = vec![Box::new(Diagnosis::new(settings, registry))];
    all.extend(inspect::observers(settings, &registry.worker.process));
    all.push(Box::new(Relay));
    all
}
