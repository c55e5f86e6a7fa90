//! Label selectors as kubectl's `-l` takes them.

use kube::core::{Expression, Selector};

pub(crate) fn parse(text: &str) -> Result<Selector, String> {
    let mut in_set = false;
    let terms = text.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    let terms = terms.map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|term| {
            expression(term).ok_or(format!("{term:?} is not like key=value, key!=value, key in (a,b), key or !key"))
        })
        .collect()
}

fn expression(term: &str) -> Option<Expression> {
    let value = |text: &str| {
        let text = text.trim();
        text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)).then(|| text.to_owned())
    };
    let key = |text: &str| value(text).filter(|key| !key.is_empty());
    let set =
        |text: &str| text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect::<Option<_>>();
    Some(if let Some((left, right)) = term.split_once("!=") {
        Expression::NotEqual(key(left)?, value(right)?)
    } else if let Some((left, right)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(key(left)?, value(right)?)
    } else if let Some((left, right)) = term.split_once(" notin") {
        Expression::NotIn(key(left)?, set(right)?)
    } else if let Some((left, right)) = term.split_once(" in") {
        Expression::In(key(left)?, set(right)?)
    } else if let Some(absent) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(absent)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_form_is_read_and_anything_else_is_refused() {
        let selector = super::parse("a=1, b == 2,c!=3,d in (x, y),e notin (z),f,!g").unwrap();
        assert_eq!(selector.to_string(), "a=1,b=2,c!=3,d in (x,y),e notin (z),f,!g");
        assert!(["=1", "a b", "a in x", "a=b=c", "a in (x"].iter().all(|text| super::parse(text).is_err()));
    }
}
