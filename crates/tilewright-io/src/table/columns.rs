//! Finds the columns that `--columns` names.

use crate::error::{Problem, problem, quoted};

pub(super) fn columns_named(wanted: &str, names: Option<&[String]>, width: usize) -> Result<Vec<usize>, Problem> {
    let shown = quoted(wanted);
    let by_name: Vec<usize> = (0..width).filter(|&col| names.is_some_and(|names| names[col] == wanted)).collect();
    let (first, last) = wanted.split_once('-').unwrap_or((wanted, wanted));
    let position = |text: &str| text.parse().ok().filter(|position| (1..=width).contains(position));
    let by_position = position(first)
        .zip(position(last))
        .map_or(Vec::new(), |(first, last): (usize, usize)| (first - 1..last).collect());
    match (&by_name[..], &by_position[..]) {
        ([], []) => {
            let listed =
                names.map(|names| names.iter().take(12).map(|name| quoted(name)).collect::<Vec<_>>().join(", "));
            Err(problem!(
                "there is no column {shown}; use 1 to {width}{}",
                listed.map_or(String::new(), |listed| format!(", or {listed}"))
            ))
        }
        ([], _) => Ok(by_position),
        ([_], []) => Ok(by_name),
        _ if by_name == by_position => Ok(by_name),
        _ => Err(problem!("{shown} could mean several columns; give a range of positions, such as 2-2")),
    }
}
