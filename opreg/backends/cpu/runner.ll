; The tape runner and the thread pool. runner.py fills in the names that start with a dollar.
declare i32 @acquire_lock(ptr, i32)
declare void @release_lock(ptr)
declare i32 @sched_yield()
declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.x86.sse2.pause()

; A thread takes its own share first, which keeps the same memory in its cache from kernel to kernel; then others'.
; The job is read only after a chunk is claimed: until that chunk is finished, no new job can replace it.
define internal i1 @run_one_chunk(ptr %pool, i64 %me) nounwind {
entry:
  %seats = getelementptr i64, ptr %pool, i64 $SEATS
  %shares.at = getelementptr i64, ptr %pool, i64 $SHARES
  %shares = load atomic i64, ptr %shares.at seq_cst, align 8
  br label %scan
scan:
  %tried = phi i64 [0, %entry], [%more, %empty]
  %any = icmp ult i64 %tried, %shares
  br i1 %any, label %visit, label %idle
visit:
  %turn = add i64 %me, %tried
  %number = urem i64 %turn, %shares
  %seat = getelementptr [$SEAT_WORDS x i64], ptr %seats, i64 %number
  %left.at = getelementptr i64, ptr %seat, i64 $LEFT
  br label %look
look:
  %left = load atomic i64, ptr %left.at seq_cst, align 8
  %none = icmp eq i64 %left, 0
  br i1 %none, label %empty, label %claim
empty:
  %more = add i64 %tried, 1
  br label %scan
claim:
  %fewer = sub i64 %left, 1
  %swap = cmpxchg ptr %left.at, i64 %left, i64 %fewer seq_cst seq_cst
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %run, label %look
run:
  %kernel.at = getelementptr i64, ptr %pool, i64 $KERNEL
  %kernel = load ptr, ptr %kernel.at
  %params.at = getelementptr i64, ptr %pool, i64 $PARAMS
  %params = load ptr, ptr %params.at
  %end.at = getelementptr i64, ptr %seat, i64 $END
  %end = load i64, ptr %end.at
  %chunk = sub i64 %end, %left
  call void %kernel(ptr %params, i64 %chunk)
  %unfinished = getelementptr i64, ptr %pool, i64 $UNFINISHED
  %before = atomicrmw sub ptr %unfinished, i64 1 seq_cst
  ret i1 true
idle:
  ret i1 false
}

define internal void @wake(ptr %seat) nounwind {
entry:
  %asleep.at = getelementptr i64, ptr %seat, i64 $ASLEEP
  %asleep = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %was = icmp ne i64 %asleep, 0
  br i1 %was, label %release, label %done
release:
  %lock = load ptr, ptr %seat
  call void @release_lock(ptr %lock)
  br label %done
done:
  ret void
}

; A wake-up that is missed costs only help: the caller runs whatever nobody else claims.
define void @work(ptr %pool, ptr %seat, i64 %me) nounwind {
entry:
  %asleep.at = getelementptr i64, ptr %seat, i64 $ASLEEP
  %lock = load ptr, ptr %seat
  %held = call i32 @acquire_lock(ptr %lock, i32 1)
  br label %poll
poll:
  %spins = phi i64 [0, %entry], [%more, %wait], [0, %poll], [0, %sleep]
  %ran = call i1 @run_one_chunk(ptr %pool, i64 %me)
  br i1 %ran, label %poll, label %wait
wait:
  $PAUSE
  %more = add i64 %spins, 1
  %tired = icmp ugt i64 %more, $SPINS
  br i1 %tired, label %sleep, label %poll
sleep:
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %got = call i32 @acquire_lock(ptr %lock, i32 1)
  br label %poll
}

; Gives false if there are no helpers, or another thread has them.
define internal i1 @share(ptr %pool, ptr %kernel, ptr %params, i64 %chunks) nounwind {
entry:
  %helpers.at = getelementptr i64, ptr %pool, i64 $HELPERS
  %helpers = load atomic i64, ptr %helpers.at seq_cst, align 8
  %alone = icmp eq i64 %helpers, 0
  br i1 %alone, label %refuse, label %take
take:
  %was = atomicrmw xchg ptr %pool, i64 1 seq_cst
  %taken = icmp ne i64 %was, 0
  br i1 %taken, label %refuse, label %post
post:
  %kernel.at = getelementptr i64, ptr %pool, i64 $KERNEL
  store ptr %kernel, ptr %kernel.at
  %params.at = getelementptr i64, ptr %pool, i64 $PARAMS
  store ptr %params, ptr %params.at
  %unfinished = getelementptr i64, ptr %pool, i64 $UNFINISHED
  store atomic i64 %chunks, ptr %unfinished seq_cst, align 8
  %threads = add i64 %helpers, 1
  %shares = call i64 @llvm.umin.i64(i64 %threads, i64 %chunks)
  %shares.at = getelementptr i64, ptr %pool, i64 $SHARES
  store atomic i64 %shares, ptr %shares.at seq_cst, align 8
  %seats = getelementptr i64, ptr %pool, i64 $SEATS
  br label %deal
deal:
  %number = phi i64 [0, %post], [%next, %deal]
  %start = phi i64 [0, %post], [%end, %deal]
  %next = add i64 %number, 1
  %scaled = mul i64 %chunks, %next
  %end = udiv i64 %scaled, %shares
  %count = sub i64 %end, %start
  %seat = getelementptr [$SEAT_WORDS x i64], ptr %seats, i64 %number
  %end.at = getelementptr i64, ptr %seat, i64 $END
  store i64 %end, ptr %end.at
  %left.at = getelementptr i64, ptr %seat, i64 $LEFT
  store atomic i64 %count, ptr %left.at seq_cst, align 8
  call void @wake(ptr %seat)
  %again = icmp ult i64 %next, %shares
  br i1 %again, label %deal, label %help
help:
  %ran = call i1 @run_one_chunk(ptr %pool, i64 0)
  br i1 %ran, label %help, label %join
join:
  %spins = phi i64 [0, %help], [%more, %spin], [0, %rest]
  %open = load atomic i64, ptr %unfinished seq_cst, align 8
  %finished = icmp eq i64 %open, 0
  br i1 %finished, label %done, label %spin
spin:
  $PAUSE
  %more = add i64 %spins, 1
  %tired = icmp ugt i64 %more, $SPINS
  br i1 %tired, label %rest, label %join
rest:
  $YIELD
  br label %join
done:
  store atomic i64 0, ptr %pool seq_cst, align 8
  ret i1 true
refuse:
  ret i1 false
}

; Each entry is: kernel, chunks, the pool or null, how many parameters follow, and those. A null kernel ends the list.
define void @run(ptr %tape) nounwind {
entry:
  br label %read
read:
  %at = phi ptr [%tape, %entry], [%after, %advance]
  %kernel = load ptr, ptr %at
  %ended = icmp eq ptr %kernel, null
  br i1 %ended, label %done, label %launch
launch:
  %chunks.at = getelementptr i64, ptr %at, i64 1
  %chunks = load i64, ptr %chunks.at
  %pool.at = getelementptr i64, ptr %at, i64 2
  %pool = load ptr, ptr %pool.at
  %params = getelementptr i64, ptr %at, i64 4
  %small = icmp eq ptr %pool, null
  br i1 %small, label %serial, label %parallel
parallel:
  %shared = call i1 @share(ptr %pool, ptr %kernel, ptr %params, i64 %chunks)
  br i1 %shared, label %advance, label %serial
serial:
  %chunk = phi i64 [0, %launch], [0, %parallel], [%next, %one]
  %again = icmp ult i64 %chunk, %chunks
  br i1 %again, label %one, label %advance
one:
  call void %kernel(ptr %params, i64 %chunk)
  %next = add i64 %chunk, 1
  br label %serial
advance:
  %count.at = getelementptr i64, ptr %at, i64 3
  %count = load i64, ptr %count.at
  %after = getelementptr i64, ptr %params, i64 %count
  br label %read
done:
  ret void
}
