; Native callers' way into a tape. entry.py fills in the names that start with a dollar.
declare ptr @malloc(i64)
declare void @free(ptr)
declare void @run(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal i64 @get(ptr %words, i64 %index) nounwind {
  %at = getelementptr i64, ptr %words, i64 %index
  %word = load i64, ptr %at
  ret i64 %word
}

define internal void @set(ptr %words, i64 %index, i64 %word) nounwind {
  %at = getelementptr i64, ptr %words, i64 %index
  store i64 %word, ptr %at
  ret void
}

; Cuts a line of %count elements into chunks, as schedule.py does.
define internal void @resize(ptr %tape, i64 %count, i64 %threaded_from) nounwind {
  %rounded = add i64 %count, $CHUNK_LESS_ONE
  %chunks = udiv i64 %rounded, $CHUNK
  %full = sub i64 %chunks, 1
  %before = mul i64 %full, $CHUNK
  %last = sub i64 %count, %before
  %pool = call i64 @get(ptr %tape, i64 $POOL)
  %small = icmp slt i64 %count, %threaded_from
  %shared = select i1 %small, i64 0, i64 %pool
  call void @set(ptr %tape, i64 $CHUNKS, i64 %chunks)
  call void @set(ptr %tape, i64 $POOL, i64 %shared)
  call void @set(ptr %tape, i64 $LINES, i64 %chunks)
  call void @set(ptr %tape, i64 $LAST_LENGTH, i64 %last)
  call void @set(ptr %tape, i64 $GRID, i64 %chunks)
  ret void
}

; Fills in a copy of the tape, and runs it. Partial sums lie behind the copy. Gives 0 if there is no memory for that.
define i32 @enter(ptr %addresses, ptr %count, ptr %steps, ptr %entry, ptr %scalars) nounwind {
start:
  %room = call i64 @get(ptr %entry, i64 $ROOM)
  %tape = call ptr @malloc(i64 %room)
  %failed = icmp eq ptr %tape, null
  br i1 %failed, label %fail, label %copy
copy:
  %bytes = call i64 @get(ptr %entry, i64 $TAPE_BYTES)
  %template = getelementptr i64, ptr %entry, i64 $TAPE
  call void @llvm.memcpy.p0.p0.i64(ptr %tape, ptr %template, i64 %bytes, i1 false)
  %patches = getelementptr i8, ptr %template, i64 %bytes
  %own = ptrtoint ptr %tape to i64
  br label %look
look:
  %patch = phi ptr [%patches, %copy], [%following, %place]
  %word = call i64 @get(ptr %patch, i64 0)
  %ended = icmp eq i64 %word, 0
  br i1 %ended, label %patched, label %choose
choose:
  %buffer = call i64 @get(ptr %patch, i64 1)
  %is_own = icmp slt i64 %buffer, 0
  br i1 %is_own, label %place, label %given
given:
  %address = call i64 @get(ptr %addresses, i64 %buffer)
  %planned_steps = icmp eq ptr %steps, null
  br i1 %planned_steps, label %place, label %stride
stride:
  %step = call i64 @get(ptr %steps, i64 %buffer)
  %leap = mul i64 %step, $CHUNK
  %operand = getelementptr i64, ptr %tape, i64 %word
  call void @set(ptr %operand, i64 2, i64 %leap)
  call void @set(ptr %operand, i64 3, i64 %step)
  br label %place
place:
  %base = phi i64 [%own, %choose], [%address, %given], [%address, %stride]
  %offset = call i64 @get(ptr %tape, i64 %word)
  %placed = add i64 %base, %offset
  call void @set(ptr %tape, i64 %word, i64 %placed)
  %following = getelementptr i64, ptr %patch, i64 2
  br label %look
patched:
  %planned_scalars = icmp eq ptr %scalars, null
  br i1 %planned_scalars, label %scaled, label %scale
scale:
  %scalars_at = call i64 @get(ptr %entry, i64 $SCALARS_AT)
  %scalar_bytes = call i64 @get(ptr %entry, i64 $SCALAR_BYTES)
  %target = getelementptr i64, ptr %tape, i64 %scalars_at
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %scalars, i64 %scalar_bytes, i1 false)
  br label %scaled
scaled:
  %planned_size = icmp eq ptr %count, null
  br i1 %planned_size, label %go, label %size
size:
  %elements = load i64, ptr %count
  %threaded_from = call i64 @get(ptr %entry, i64 $THREADED_FROM)
  call void @resize(ptr %tape, i64 %elements, i64 %threaded_from)
  br label %go
go:
  call void @run(ptr %tape)
  call void @free(ptr %tape)
  ret i32 1
fail:
  ret i32 0
}

; A kernel of one chunk that hands another kernel to a foreign pool. Its words: parallel_for, kernel, chunks, parameters.
define void @spread(ptr %words, i64 %chunk) nounwind {
  %parallel_for = load ptr, ptr %words
  %chunks = call i64 @get(ptr %words, i64 2)
  %status = call i32 %parallel_for(i64 0, i64 %chunks, i64 1, ptr @run_chunks, ptr %words)
  ret void
}

define internal void @run_chunks(i64 %first, i64 %end, ptr %words) nounwind {
start:
  %kernel.at = getelementptr i64, ptr %words, i64 1
  %kernel = load ptr, ptr %kernel.at
  %params = getelementptr i64, ptr %words, i64 3
  br label %look
look:
  %chunk = phi i64 [%first, %start], [%next, %one]
  %again = icmp slt i64 %chunk, %end
  br i1 %again, label %one, label %done
one:
  call void %kernel(ptr %params, i64 %chunk)
  %next = add i64 %chunk, 1
  br label %look
done:
  ret void
}
