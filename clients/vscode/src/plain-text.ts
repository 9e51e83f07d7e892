// VS Code finds links (commands too) in notifications and icons in labels. These keep text as text.

export function plainMessage(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

export function plainLabel(text: string): string {
  return plainMessage(text).replaceAll("$(", "$\u200b(");
}
