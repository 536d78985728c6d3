//! Rewrites the traditional `mpiexec` command line into ones that clap can parse.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::{Arg, ArgAction, Command, CommandFactory};

use super::appfile;
use super::foreign::{self, Meaning};
use super::options::{Args, ProgramArgs};

/// A command line in ripstop's own options.
pub(super) struct CommandLine {
    /// One for each program, and the first has the job's options too. Long options have two dashes,
    /// and `--` stands before the program so that its arguments are left alone.
    pub(super) parts: Vec<Vec<OsString>>,
    /// What to tell the user of options that are ignored.
    pub(super) notices: Vec<String>,
}

impl CommandLine {
    pub(super) fn read(words: &[OsString]) -> Result<Self, String> {
        let mut reader = Reader::new();
        reader.read(words)?;
        let Reader { mut parts, program_options, job_options, notices, .. } = reader;
        // Clap says what is missing.
        if parts.is_empty() || !program_options.is_empty() {
            parts.push(program_options);
        }
        parts[0].splice(..0, job_options.into_iter().map(|option| option.word));
        Ok(Self { parts, notices })
    }
}

struct Reader {
    all_options: Command,
    options_of_programs: Command,
    parts: Vec<Vec<OsString>>,
    /// For the next program.
    program_options: Vec<OsString>,
    job_options: Vec<JobOption>,
    notices: Vec<String>,
    is_in_file: bool,
}

struct JobOption {
    id: clap::Id,
    /// The index of the program before which it stands.
    part: usize,
    value: Option<OsString>,
    /// As clap takes it.
    word: OsString,
}

impl Reader {
    fn new() -> Self {
        let mut all_options = Args::command();
        all_options.build();
        let options_of_programs = ProgramArgs::command();
        let (parts, program_options, job_options, notices) = Default::default();
        Self {
            all_options,
            options_of_programs,
            parts,
            program_options,
            job_options,
            notices,
            is_in_file: false,
        }
    }

    /// Takes programs with a `:` between them. Options with no program stand before the next.
    fn read(&mut self, mut words: &[OsString]) -> Result<(), String> {
        while !words.is_empty() {
            self.take_options(&mut words)?;
            let command;
            (command, words) = match words {
                [first, rest @ ..] if first == "--" => (rest, &[][..]),
                _ => match words.iter().position(|word| word == ":") {
                    Some(colon) => (&words[..colon], &words[colon + 1..]),
                    None => (words, &[][..]),
                },
            };
            if !command.is_empty() {
                let options = std::mem::take(&mut self.program_options);
                self.parts.push([&options, &["--".into()][..], command].concat());
            }
        }
        Ok(())
    }

    fn take_options(&mut self, words: &mut &[OsString]) -> Result<(), String> {
        while let Some(word) = words.first().filter(|word| is_option(word)) {
            *words = &words[1..];
            let (spelled, attached) = split_value(word);
            let spelled = spelled.to_string_lossy();
            let name = spelled.trim_start_matches('-');
            let own = self.find(name);
            let wanted = own.and_then(Arg::get_num_args).map(|values| values.min_values());
            let wanted = foreign::value_count(name).or(wanted).unwrap_or(0);
            let separate = wanted.saturating_sub(attached.iter().len());
            let (given, rest) = words.split_at_checked(separate).ok_or_else(|| {
                format!("{spelled} needs {wanted} value{}", if wanted == 1 { "" } else { "s" })
            })?;
            *words = rest;
            let mut values: Vec<_> =
                attached.map(OsStr::to_owned).into_iter().chain(given.to_vec()).collect();

            // MPICH takes a variable's name and value as two words.
            if let ("genv" | "env", [variable]) = (name, &mut values[..])
                && !variable.as_bytes().contains(&b'=')
                && let Some(value) = words.split_off_first()
            {
                variable.extend(["=".as_ref(), value.as_os_str()]);
            }
            match foreign::meaning(name, &values) {
                Some(meanings) => {
                    meanings.into_iter().try_for_each(|it| self.follow(&spelled, it))?
                }
                None => self.add(name, values.first().map(OsString::as_os_str))?,
            }
        }
        Ok(())
    }

    fn follow(&mut self, spelled: &str, meaning: Meaning) -> Result<(), String> {
        match meaning {
            Meaning::Own(name, value) => return self.add(name, value.as_deref().map(OsStr::new)),
            Meaning::Refused(advice) => return Err(format!("{spelled} is not offered; {advice}")),
            Meaning::Ignored(reason) => {
                let notice = format!("ignoring --{}, {reason}", spelled.trim_start_matches('-'));
                if !self.notices.contains(&notice) {
                    self.notices.push(notice);
                }
            }
        }
        Ok(())
    }

    /// Adds one of ripstop's own options, or one that clap is to refuse.
    fn add(&mut self, name: &str, value: Option<&OsStr>) -> Result<(), String> {
        // A count may follow its letter at once, as in `-n4`.
        let is_short = name.len() == 1
            || name.strip_prefix(['n', 'N', 'c']).is_some_and(|count| count.parse::<u64>().is_ok());
        let mut word = OsString::from(format!("{}{name}", if is_short { "-" } else { "--" }));
        word.extend(value.into_iter().flat_map(|value| ["=".as_ref(), value]));

        let option = self.find(if is_short { &name[..1] } else { name });
        let is_for_program = |option: &&Arg| {
            self.options_of_programs.get_arguments().any(|it| it.get_id() == option.get_id())
        };
        match (option.filter(|option| !is_for_program(option)), value) {
            (None, _) => self.program_options.push(word),
            (Some(option), Some(path)) if option.get_long() == Some("app") => {
                self.read_file(path.as_ref())?
            }
            (Some(option), _) => {
                let new = JobOption {
                    id: option.get_id().clone(),
                    part: self.parts.len(),
                    value: value.map(Into::into),
                    word,
                };
                let differs = |old: &JobOption| {
                    old.id == new.id && old.part != new.part && old.value != new.value
                };
                if !matches!(option.get_action(), ArgAction::Append)
                    && self.job_options.iter().any(differs)
                {
                    let name = option.get_long().unwrap_or(name);
                    return Err(format!(
                        "--{name} holds for the whole job, but two programs have different values; \
                         a --rankfile can place each rank by itself"
                    ));
                }
                self.job_options.push(new);
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path) -> Result<(), String> {
        if std::mem::replace(&mut self.is_in_file, true) {
            return Err(format!(
                "a file of programs cannot name another, as it does {}",
                path.display()
            ));
        }
        let lines = appfile::read(path).map_err(|error| error.to_string())?;
        lines.iter().try_for_each(|words| self.read(words))?;
        self.is_in_file = false;
        Ok(())
    }

    fn find(&self, name: &str) -> Option<&Arg> {
        self.all_options.get_arguments().find(|option| is_called(option, name))
    }
}

fn is_option(word: &OsString) -> bool {
    word.as_bytes().starts_with(b"-") && word != "-" && word != "--"
}

/// Splits `--name=value`.
fn split_value(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or(word), parts.next())
}

fn is_called(option: &Arg, name: &str) -> bool {
    let mut longs =
        option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
    let mut shorts =
        option.get_short().into_iter().chain(option.get_all_short_aliases().unwrap_or_default());
    longs.any(|long| long == name) || shorts.any(|short| name.chars().eq([short]))
}
