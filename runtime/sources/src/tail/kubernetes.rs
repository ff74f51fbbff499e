//! What the kubelet's log paths say about a container.

/// The namespace, pod and container of `…/pods/NAMESPACE_POD_UID/CONTAINER/N.log`, or of a link
/// named `POD_NAMESPACE_CONTAINER-ID.log`. None of these names can hold an underscore.
pub fn fields(path: &str) -> Option<Vec<(String, String)>> {
    let mut parts = path.rsplit('/');
    let (stem, _) = parts.next()?.rsplit_once(".log")?;
    let three = |text| <[&str; 3]>::try_from(str::split(text, '_').collect::<Vec<_>>()).ok();
    let values = if stem.bytes().all(|byte| byte.is_ascii_digit()) {
        let container = parts.next()?;
        let [namespace, pod, _uid] = three(parts.next()?)?;
        [namespace, pod, container]
    } else {
        let [pod, namespace, rest] = three(stem)?;
        let is_id = |id: &str| id.bytes().all(|byte| byte.is_ascii_hexdigit());
        [namespace, pod, rest.rsplit_once('-').filter(|(_, id)| is_id(id))?.0]
    };
    Some(
        ["namespace", "pod", "container"]
            .into_iter()
            .zip(values)
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
    )
}
