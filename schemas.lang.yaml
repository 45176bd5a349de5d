CreateDB:
  doc: Opens a database for TensorProtosDBInput. The reader holds its position, so a checkpoint of it resumes there.
  inputs: {}
  outputs: {reader: "The database's path and the position in it, as bytes."}
  args:
    db: {type: string, doc: The database's path. A relative one starts at the working directory.}
    db_type: {type: string, choices: [minidb, lmdb], doc: The format.}
    num_shards: {type: int, default: 1, check: num_shards > 0, doc: The reader takes one record in so many.}
    shard_id: {type: int, default: 0, check: 0 <= shard_id < num_shards, doc: Which of those it takes.}
  dtypes: any
  gradient: none

TensorProtosDBInput:
  doc: Reads the next records of a database, each a `TensorProtos`, and starts again after the last.
  inputs:
    reader: {doc: From CreateDB. It moves on., any_device: true}
  outputs:
    Y: {doc: "One for each tensor of a record, with the batch as a new first axis.", variadic: true}
  args:
    batch_size:
      type: int
      default: 0
      check: 0 <= batch_size <= 2**24
      doc: How many records. 0 reads one, and adds no axis.
  dtypes: any
  gradient: none

Save:
  doc: Writes blobs to a file. An earlier file of that name is replaced only once the new one is whole.
  inputs:
    X: {doc: "The blobs, of any type and on any device.", variadic: true, any_device: true}
  outputs: {}
  args:
    db: {type: string, doc: The file's name.}
    db_type:
      type: string
      optional: true
      choices: [minidb, safetensors, lmdb]
      doc: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb.
    absolute_path: {type: bool, default: false, doc: Whether to leave out the workspace's root folder.}
    strip_prefix: {type: string, default: "", doc: Drops this text and all before it from each stored name.}
    blob_name_overrides: {type: strings, default: [], doc: A name to store each input under.}
    chunk_size:
      type: int
      default: 1000000
      check: chunk_size >= -1
      doc: Elements in a minidb or lmdb record. 0 is no limit, and -1 the default.
  dtypes: any
  gradient: none

Load:
  doc: Reads blobs from a file onto the operator's device. If anything is missing or damaged, no blob changes.
  inputs: {}
  outputs:
    Y: {doc: The blobs to load., variadic: true, optional: true}
  args:
    db: {type: string, default: "", doc: The file's name.}
    dbs: {type: strings, default: [], doc: "Several files' names, in place of `db`."}
    db_type:
      type: string
      optional: true
      choices: [minidb, safetensors, lmdb]
      doc: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb.
    absolute_path: {type: bool, default: false, doc: Whether to leave out the workspace's root folder.}
    load_all: {type: bool, default: false, doc: "Whether to load every stored blob, not only the outputs."}
    allow_incomplete: {type: bool, default: false, doc: Whether to pass over outputs that the file lacks.}
    source_blob_names: {type: strings, default: [], doc: The stored name of each output.}
    strip_prefix: {type: string, default: "", doc: Drops this text and all before it from each stored name.}
    add_prefix: {type: string, default: "", doc: Is then put before each stored name.}
  ignores: [keep_device]
  dtypes: any
  gradient: none

Checkpoint:
  doc: Does what Save does, whenever the iteration is a multiple of `every`.
  inputs:
    iter: {doc: "One integer, which is saved too.", any_device: true}
    X: {doc: The other blobs., variadic: true, optional: true, any_device: true}
  outputs: {}
  args:
    db: {type: string, doc: "The file's name, in which `%d` or `%05d` stands for the iteration."}
    every: {type: int, default: 1, check: every > 0, doc: Iterations between saves.}
    db_type:
      type: string
      optional: true
      choices: [minidb, safetensors, lmdb]
      doc: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb.
    absolute_path: {type: bool, default: false, doc: Whether to leave out the workspace's root folder.}
    strip_prefix: {type: string, default: "", doc: Drops this text and all before it from each stored name.}
    blob_name_overrides: {type: strings, default: [], doc: A name to store each input under.}
    chunk_size:
      type: int
      default: 1000000
      check: chunk_size >= -1
      doc: Elements in a minidb or lmdb record. 0 is no limit, and -1 the default.
  dtypes: any
  gradient: none
