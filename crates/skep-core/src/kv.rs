use crate::Result;

/// Changes to apply in order, all or none. A value of `None` removes the key.
pub type KvBatch = Vec<(Vec<u8>, Option<Vec<u8>>)>;

/// The ordered key-value store under the transaction manager.
///
/// After a crash it holds some prefix of the batches written, and that prefix includes every batch
/// written before a [`sync`](Kv::sync) that returned.
pub trait Kv: Send + Sync {
    /// The value of `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Every key that starts with `prefix`, in order, with its value.
    fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>>;

    /// Applies a batch without waiting for the disk. After an error it may still have been applied.
    fn write(&self, batch: KvBatch) -> Result<()>;

    /// Makes all earlier batches durable. It may run beside `write`.
    #[track_caller]
    fn sync(&self) -> Result<()>;

    /// Leaves no trace on disk of the values that earlier batches replaced or removed. `false` if this
    /// process cannot. A store with no files has nothing to do.
    fn purge(&self) -> Result<bool> {
        Ok(true)
    }

    /// What tells this store from each copy of it, on any machine. `None` for one that has no files.
    fn instance(&self) -> Result<Option<String>> {
        Ok(None)
    }
}
