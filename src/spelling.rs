//! Finds the name that a misspelt one was meant to be.

/// The closest candidate that differs from `word` only by case or a slip of the hand.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = alphabet(word);
    let near = candidates.into_iter().filter_map(|candidate| Some((slips(word, letters, candidate)?, candidate)));
    near.min().map(|found| found.1)
}

/// As [`nearest`], and also a candidate that differs only by its `domain/` prefix.
pub fn nearest_key<'a>(key: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> Option<&'a str> {
    fn base(key: &str) -> &[u8] {
        key.as_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }
    let own = base(key);
    nearest(key, candidates.clone()).or_else(|| {
        candidates.into_iter().find(|candidate| *candidate != key && base(candidate).eq_ignore_ascii_case(own))
    })
}

/// `letters` are the word's alphabet.
#[inline]
fn slips(word: &str, letters: u32, candidate: &str) -> Option<usize> {
    // Labels and resource names are at most 317 characters; longer text is no misspelling of one.
    let allowed = match word.len().max(candidate.len()) {
        0..=3 | 318.. => 0,
        4..=11 => 1,
        _ => 2,
    };
    if word.len().abs_diff(candidate.len()) > allowed || word == candidate {
        return None;
    }
    // A slip changes at most two letters of the alphabet in use. This spares nearly every real comparison.
    if (letters ^ alphabet(candidate)).count_ones() as usize > 2 * allowed {
        return None;
    }
    count_slips(word, candidate, allowed)
}

#[cold]
fn count_slips(word: &str, candidate: &str, allowed: usize) -> Option<usize> {
    if allowed == 0 {
        return word.eq_ignore_ascii_case(candidate).then_some(0);
    }
    Some(strsim::osa_distance(&word.to_lowercase(), &candidate.to_lowercase())).filter(|slips| *slips <= allowed)
}

fn alphabet(word: &str) -> u32 {
    word.bytes().fold(0, |letters, byte| letters | 1 << (byte % 32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_slips_and_nothing_else() {
        assert_eq!(nearest("request", ["limits", "requests"]), Some("requests"));
        assert_eq!(nearest("CPU", ["cpu"]), Some("cpu"));
        assert_eq!(nearest("memroy", ["memory"]), Some("memory"));
        assert_eq!(nearest("gpu", ["cpu"]), None);
        assert_eq!(nearest("cpu", ["cpu"]), None);
        assert_eq!(nearest_key("nvidia.com/gpu", ["cpu", "gpu"]), Some("gpu"));
    }
}
