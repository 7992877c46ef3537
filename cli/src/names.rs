//! Names for projects and tasks.

use std::path::Path;

/// A name that is safe in a git ref, made from any text. It is `otherwise` if nothing of the text
/// is left. It holds nothing of a secret, since refs are pushed.
pub fn name_from(text: &str, otherwise: &str) -> String {
    let slug: String = slug::slugify(gateraft_secrets::mask(text)).chars().take(40).collect();
    Some(slug.trim_end_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or(otherwise).into()
}

/// A name that is made from that of a checkout's top folder.
pub fn checkout_name(top: &Path) -> String {
    name_from(&top.file_name().unwrap_or_default().to_string_lossy(), "project")
}

/// An id that is made from a title, and that no other task has.
pub fn new_task_id(title: &str) -> String {
    format!("{}-{:06x}", name_from(title, "task"), rand::random::<u32>() >> 8)
}
