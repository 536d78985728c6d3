//! The constants and sentinels, in lines that suit both fixed and free form.

use super::Binding;
use crate::{Abi, Constant, Kind, Value};

pub(super) fn declarations(binding: Binding) -> String {
    let is_f08 = binding == Binding::F08;
    let mut lines = Vec::new();
    for (name, bytes) in [("INTEGER", 4), ("ADDRESS", 8), ("COUNT", 8), ("OFFSET", 8)] {
        lines.extend(parameter("INTEGER", &format!("MPI_{name}_KIND"), &bytes.to_string()));
    }
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        lines.extend(parameter("LOGICAL", name, if is_f08 { ".TRUE." } else { ".FALSE." }));
    }
    lines.extend(crate::constants(Abi::Mpich).iter().flat_map(|it| declaration(it, binding)));
    if is_f08 {
        lines.push("TYPE(MPI_Status) MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE(1)".into());
    } else {
        lines.push("INTEGER MPI_STATUS_IGNORE(MPI_STATUS_SIZE)".into());
        lines.push("INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)".into());
    }
    let text: String = lines.iter().map(|line| format!("      {line}\n")).collect();
    text + include_str!("../../fortran/sentinels.in")
}

fn declaration(constant: &Constant, binding: Binding) -> Vec<String> {
    let Constant { name, c_type, section, .. } = *constant;
    if section == "Predefined callbacks" {
        return predefined_callback(constant, binding).into_iter().collect();
    }
    let (Value::Number(value), false) = (constant.value, ["Sentinels", "Tools"].contains(&section))
    else {
        return Vec::new();
    };
    // Handles are 32 bits, whatever the sign.
    let value = value as i32;
    let integer = |name, value: i32| parameter("INTEGER", name, &value.to_string());
    let is_handle = c_type.strip_prefix("MPI_").and_then(Kind::handle).is_some();
    match name {
        "MPI_F_STATUS_SIZE" => integer("MPI_STATUS_SIZE", value),
        "MPI_F_SOURCE" => integer("MPI_SOURCE", value + 1),
        "MPI_F_TAG" => integer("MPI_TAG", value + 1),
        "MPI_F_ERROR" => integer("MPI_ERROR", value + 1),
        // Fortran's strings have no terminator.
        _ if name.starts_with("MPI_MAX_") => integer(name, value - 1),
        _ if c_type == "MPI_Offset" => {
            parameter("INTEGER(MPI_OFFSET_KIND)", name, &value.to_string())
        }
        _ if is_handle && binding == Binding::F08 => {
            parameter(&format!("TYPE({c_type})"), name, &format!("{c_type}({value})"))
        }
        _ => integer(name, value),
    }
}

fn predefined_callback(constant: &Constant, binding: Binding) -> Option<String> {
    let (name, interface) = (constant.name, constant.c_type.trim_end_matches('*'));
    match binding {
        Binding::Integers => (!interface.ends_with("_c")).then(|| format!("EXTERNAL {name}")),
        Binding::F08 if ["MPI_Copy_function", "MPI_Delete_function"].contains(&interface) => None,
        Binding::F08 => Some(format!("PROCEDURE({interface}) :: {name}")),
    }
}

fn parameter(fortran_type: &str, name: &str, value: &str) -> Vec<String> {
    vec![format!("{fortran_type} {name}"), format!("PARAMETER ({name}={value})")]
}
