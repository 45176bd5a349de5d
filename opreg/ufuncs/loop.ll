; The inner loop of every ufunc. loops.py describes its data.
%Data = type { i64, i64, ptr, i64 }

declare i32 @enter(ptr, ptr, ptr, ptr, ptr)
declare i32 @memcmp(ptr, ptr, i64)
declare void @abort()
declare i32 @PyGILState_Check()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
$FLOAT_STATE

define internal i64 @word(ptr %words, i64 %index) nounwind {
  %at = getelementptr i64, ptr %words, i64 %index
  %word = load i64, ptr %at
  ret i64 %word
}

; The addresses of an operand's lowest and highest element.
define internal [2 x i64] @span(i64 %first, i64 %step, i64 %count) nounwind {
  %moves = sub i64 %count, 1
  %distance = mul i64 %moves, %step
  %last = add i64 %first, %distance
  %low = call i64 @llvm.smin.i64(i64 %first, i64 %last)
  %high = call i64 @llvm.smax.i64(i64 %first, i64 %last)
  %half = insertvalue [2 x i64] poison, i64 %low, 0
  %span = insertvalue [2 x i64] %half, i64 %high, 1
  ret [2 x i64] %span
}

; Whether an element may read what another writes, as under `reduce` and `accumulate`. Working in place is not that.
define internal i1 @is_chained(ptr %addresses, ptr %steps, i64 %count, i64 %inputs, i64 %operands) nounwind {
start:
  %outputs = sub i64 %operands, %inputs
  %pairs = mul i64 %inputs, %outputs
  br label %head
head:
  %pair = phi i64 [0, %start], [%next, %compare]
  %more = icmp slt i64 %pair, %pairs
  br i1 %more, label %compare, label %done
compare:
  %in = urem i64 %pair, %inputs
  %result = udiv i64 %pair, %inputs
  %out = add i64 %inputs, %result
  %in.first = call i64 @word(ptr %addresses, i64 %in)
  %in.step = call i64 @word(ptr %steps, i64 %in)
  %out.first = call i64 @word(ptr %addresses, i64 %out)
  %out.step = call i64 @word(ptr %steps, i64 %out)
  %in.span = call [2 x i64] @span(i64 %in.first, i64 %in.step, i64 %count)
  %out.span = call [2 x i64] @span(i64 %out.first, i64 %out.step, i64 %count)
  %in.low = extractvalue [2 x i64] %in.span, 0
  %in.high = extractvalue [2 x i64] %in.span, 1
  %out.low = extractvalue [2 x i64] %out.span, 0
  %out.high = extractvalue [2 x i64] %out.span, 1
  %below = icmp slt i64 %in.high, %out.low
  %above = icmp sgt i64 %in.low, %out.high
  %apart = or i1 %below, %above
  %same.first = icmp eq i64 %in.first, %out.first
  %same.step = icmp eq i64 %in.step, %out.step
  %moving = icmp ne i64 %out.step, 0
  %same = and i1 %same.first, %same.step
  %in.place = and i1 %same, %moving
  %safe = or i1 %apart, %in.place
  %next = add i64 %pair, 1
  br i1 %safe, label %head, label %done
done:
  ret i1 %more
}

define internal ptr @entry_for(ptr %data, ptr %steps, i64 %operands) nounwind {
start:
  %general.at = getelementptr %Data, ptr %data, i32 0, i32 2
  %general = load ptr, ptr %general.at
  %pairs = getelementptr %Data, ptr %data, i32 0, i32 3
  %bytes = shl i64 %operands, 3
  br label %head
head:
  %pair = phi ptr [%pairs, %start], [%next, %compare]
  %entry = load ptr, ptr %pair
  %ended = icmp eq ptr %entry, null
  br i1 %ended, label %done, label %compare
compare:
  %needed = getelementptr i64, ptr %pair, i64 1
  %next = getelementptr i64, ptr %needed, i64 %operands
  %order = call i32 @memcmp(ptr %needed, ptr %steps, i64 %bytes)
  %fits = icmp eq i32 %order, 0
  br i1 %fits, label %done, label %head
done:
  %chosen = phi ptr [%general, %head], [%entry, %compare]
  ret ptr %chosen
}

; NumPy keeps the GIL where it converts objects. A worker that calls Python would wait for it, and the loop for the worker.
define internal i32 @enter_without_gil(ptr %addresses, ptr %size.at, ptr %steps, ptr %entry) nounwind {
start:
  %size = load i64, ptr %size.at
  ; NumPy's own threshold for letting go of it, and far less than threads share.
  %may_share = icmp sgt i64 %size, 500
  br i1 %may_share, label %ask, label %plainly
ask:
  %answer = call i32 @PyGILState_Check()
  %holds = icmp ne i32 %answer, 0
  br i1 %holds, label %release, label %plainly
release:
  ; Once a process has had a second interpreter, the answer is always yes.
  %state = call i32 @PyGILState_Ensure()
  %thread = call ptr @PyEval_SaveThread()
  %ran.released = call i32 @enter(ptr %addresses, ptr %size.at, ptr %steps, ptr %entry, ptr null)
  call void @PyEval_RestoreThread(ptr %thread)
  call void @PyGILState_Release(i32 %state)
  ret i32 %ran.released
plainly:
  %ran = call i32 @enter(ptr %addresses, ptr %size.at, ptr %steps, ptr %entry, ptr null)
  ret i32 %ran
}

define void @loop(ptr %addresses, ptr %dimensions, ptr %steps, ptr %data) nounwind {
start:
  %count = load i64, ptr %dimensions
  %inputs = call i64 @word(ptr %data, i64 0)
  %operands = call i64 @word(ptr %data, i64 1)
  %places = alloca i64, i64 %operands
  %size.at = alloca i64
  %entry = call ptr @entry_for(ptr %data, ptr %steps, i64 %operands)
  %chained = call i1 @is_chained(ptr %addresses, ptr %steps, i64 %count, i64 %inputs, i64 %operands)
  %size = select i1 %chained, i64 1, i64 %count
  store i64 %size, ptr %size.at
  br label %head
head:
  %index = phi i64 [0, %start], [%further, %run]
  %more = icmp slt i64 %index, %count
  br i1 %more, label %place, label %done
place:
  %operand = phi i64 [0, %head], [%next, %place]
  %first = call i64 @word(ptr %addresses, i64 %operand)
  %step = call i64 @word(ptr %steps, i64 %operand)
  %offset = mul i64 %index, %step
  %address = add i64 %first, %offset
  %slot = getelementptr i64, ptr %places, i64 %operand
  store i64 %address, ptr %slot
  %next = add i64 %operand, 1
  %again = icmp slt i64 %next, %operands
  br i1 %again, label %place, label %run
run:
  %ran = call i32 @enter_without_gil(ptr %places, ptr %size.at, ptr %steps, ptr %entry)
  %further = add i64 %index, %size
  %failed = icmp eq i32 %ran, 0
  br i1 %failed, label %fail, label %head
fail:
  ; Not even a few hundred bytes were left. A loop cannot raise, and must not return without its results.
  call void @abort()
  unreachable
done:
  ; Kernels compute both arms of a choice, so their flags mean nothing. NumPy would warn of them.
  call void @clear_float_flags()
  ret void
}
